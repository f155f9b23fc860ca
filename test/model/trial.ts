import { setTimeout as sleep } from 'node:timers/promises';
import type { EntityManager, QueryRunner } from 'typeorm';
import { isLive, type Job, Model, share } from './model.js';
import { ENDINGS, type Limits, type Of, type Operation, QUEUES } from './operations.js';
import { type Command, HOUR, optionsOf, type Rig, type Run } from './rig.js';

/** The queue has done what the model forbids. Shrinking keeps to one `kind`. */
export class Fault extends Error {
  constructor(
    readonly kind: string,
    details: unknown,
  ) {
    super(`${kind}: ${JSON.stringify(details)}`);
  }
}

const isSame = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

function expectSame(kind: string, actual: unknown, expected: unknown): void {
  if (!isSame(actual, expected)) throw new Fault(kind, { actual, expected });
}

export interface TrialOptions {
  /** The one fault to look for, which spares a shrinking run the other checks. */
  sought?: { kind: string; isInDrain: boolean };
  /** It soon gives up waiting, for when a failure is likely. */
  isHasty?: boolean;
}

interface Row {
  id: string;
  state: string;
  payload: string;
  attempt: number;
  compensates_id: string | null;
}

interface OpenTransaction {
  runner: QueryRunner;
  pid: number;
  operation: Operation;
  began: number;
  /** The names of the jobs that it makes, changes or is refused by. */
  touched: string[];
  /** The model as it would be after the commit. */
  view: Model;
  changesNothing: boolean;
}

const COMMANDS: string[] = [...ENDINGS, 'step', 'reserve', 'sleep', 'receive', 'children'];
const isCommand = (operation: Operation): boolean => COMMANDS.includes(operation.do);
const MOST_DRAIN_STEPS = 300;

/** Whether one job's fate can depend on the other's. */
function areKin(a: Job, b: Job): boolean {
  const keys = ['unique', 'debounce', 'throttle', 'orderingKey'] as const;
  const leadsTo = (from: Job, to: Job): boolean =>
    [...from.children, from.undoes].some((one) => one?.name === to.name);
  return (
    keys.some((key) => share(key, a, b)) ||
    leadsTo(a, b) ||
    leadsTo(b, a) ||
    (a.flow !== undefined && a.flow === b.flow)
  );
}

/** Does a sequence of operations on the real queue and on the model, and compares them after each. */
export class Trial {
  /** The operations that were done, with the jobs that they picked. */
  readonly done: Operation[] = [];
  /** All that happened, to be read by whoever mends a fault. */
  readonly story: string[] = [];
  steps = 0;
  isInDrain = false;
  private readonly model = new Model();
  private readonly ids = new Map<string, string>();
  private readonly runs = new Map<string, Run>();
  private lastStartAt = 0;
  private transaction?: OpenTransaction;

  constructor(
    private readonly rig: Rig,
    private readonly options: TrialOptions = {},
  ) {}

  /** For how many rounds a change is awaited. Each has round trips, so a busy machine gets more time. */
  private get patience(): number {
    return this.options.isHasty ? 15 : 150;
  }

  async run(operations: Operation[]): Promise<void> {
    await this.rig.reset();
    try {
      for (const given of operations) {
        const operation = this.fitted(given);
        if (!operation) continue;
        this.done.push(operation);
        await this.step(operation);
      }
      if (this.options.sought?.isInDrain !== false) await this.drain();
    } finally {
      await this.transaction?.runner.rollbackTransaction();
      await this.transaction?.runner.release();
    }
  }

  /** Picks the operation's job, and leaves out what makes no sense in this state. */
  private fitted(given: Operation): Operation | undefined {
    const { model } = this;
    const operation = structuredClone(given);
    if (this.transaction) delete operation.open;
    else if (operation.do === 'close') return undefined;
    if (operation.do === 'flow') {
      const names = operation.jobs.map(({ name }) => name);
      for (const job of operation.jobs)
        job.after &&= job.after.filter((one) => names.includes(one));
    }
    if (operation.do === 'limit' && operation.group) {
      delete operation.limits.globalConcurrency;
      delete operation.limits.rateLimit;
    }
    if (operation.do === 'crash' && this.done.filter((one) => one.do === 'crash').length > 2)
      return undefined;
    if (!('job' in operation)) return operation;

    const fitting = model.jobs.filter((job) => this.fits(operation, job));
    // Live jobs are picked more often.
    const likely = [
      ...fitting,
      ...fitting.filter(isLive),
      ...fitting.filter((job) => job.state === 'dead'),
    ];
    const job =
      typeof operation.job === 'number'
        ? likely[operation.job % likely.length]
        : fitting.find(({ name }) => name === operation.job);
    if (!job) return undefined;
    if (model.holderOf(job) !== job || this.transaction) delete operation.byKey;
    if (operation.do === 'children') {
      // That would be refused.
      for (const child of operation.jobs)
        if (share('orderingKey', job, { queue: 'p', group: job.group, ...child }))
          delete child.orderingKey;
    }
    return { ...operation, job: job.name };
  }

  private fits(operation: Operation, job: Job): boolean {
    if (!isCommand(operation)) {
      // Whether a job that is not kept has gone yet is left open.
      if (job.state === 'deleted' && job.unkept) return false;
      return !(job.undoes && (operation.do === 'send' || operation.do === 'update'));
    }
    if (job.state !== 'running') return false;
    if (job.undoes) return ['complete', 'fail', 'die'].includes(operation.do);
    // How far a call gets once its job is cancelled is left open.
    if (job.isCancelled || this.transaction?.view.find(job.name)?.isCancelled)
      return ENDINGS.some((ending) => ending === operation.do);
    if (operation.do !== 'reserve') return true;
    return !job.reserved;
  }

  private async step(operation: Operation): Promise<void> {
    this.steps++;
    this.story.push(JSON.stringify(operation));
    if (operation.do === 'close') return this.close();
    if (operation.open) await this.open(operation);
    else await this.perform(operation);
    if (!operation.hurry || this.transaction) await this.settle();
    else await this.read();
    await this.check();
  }

  // Transactions

  private async open(operation: Operation): Promise<void> {
    const runner = this.rig.dataSource.createQueryRunner();
    await runner.startTransaction();
    const [{ pid }] = (await runner.query('select pg_backend_pid() as pid')) as [{ pid: number }];
    const began = this.model.tick();
    const view = this.model.copy();
    const expected = view.apply(operation, began);
    const changed = this.changedIn(view);
    const named = [expected, operation].flat().map((one) => (one as { job?: string })?.job ?? '');
    const touched = [...changed, ...named];
    this.transaction = {
      runner,
      pid,
      operation,
      began,
      touched,
      view,
      changesNothing: !changed[0],
    };
    expectSame(
      `The reply to ${operation.do}`,
      await this.send(operation, runner.manager),
      expected,
    );
  }

  private changedIn(view: Model): string[] {
    const own = (job?: Job): unknown =>
      job && { ...job, after: 0, children: 0, undoes: 0, wait: job.wait?.until };
    return view.jobs
      .filter((job) => !isSame(own(job), own(this.model.find(job.name))))
      .map(({ name }) => name);
  }

  /** The names of the jobs that the open transaction may hold up. */
  private heldUp(model = this.model): Set<string> {
    if (!this.transaction) return new Set();
    const names = new Set(this.transaction.touched);
    const jobs = [...model.jobs, ...this.transaction.view.jobs];
    for (const name of names)
      for (const job of jobs.filter((one) => one.name === name))
        for (const other of jobs) if (areKin(job, other)) names.add(other.name);
    return names;
  }

  private async endTransaction(): Promise<void> {
    const { runner, operation, began, changesNothing } = this.transaction!;
    this.story.push(`  ${operation.open}`);
    this.transaction = undefined;
    if (operation.open === 'rollback') await runner.rollbackTransaction();
    else await runner.commitTransaction();
    await runner.release();
    if (operation.open === 'commit' && !changesNothing) this.model.apply(operation, began);
    // A claim that passed over a locked job does not hear of a rollback.
    this.rig.poll();
  }

  private async close(): Promise<void> {
    await this.endTransaction();
    await this.settle();
    await this.check();
  }

  /**
   * An operation that waits for the open transaction takes effect after it. It may wait only if it has
   * to do with that transaction's jobs, and other jobs must go on meanwhile.
   */
  private async perform(operation: Operation): Promise<void> {
    const { model } = this;
    if (this.transaction && ['crash', 'redrive', 'cancelMany', 'erase'].includes(operation.do)) {
      await this.close();
    }
    const reply = this.send(operation);
    if (await this.waitsForTransaction(reply)) {
      await this.expectBystanderToEnd();
      const view = model.copy();
      const named = [view.apply(operation), operation]
        .flat()
        .map((one) => (one as { job?: string })?.job);
      const heldUp = this.heldUp(view);
      if (![...this.changedIn(view), ...named].some((name) => heldUp.has(name!)))
        throw new Fault(`A transaction stalls an unrelated ${operation.do}`, [...heldUp]);
      await this.endTransaction();
    }
    const actual = await reply;
    expectSame(`The reply to ${operation.do}`, actual, model.apply(operation));
  }

  /** Some statements try for a lock and soon go on without it, which does not count. */
  private async waitsForTransaction(work: Promise<unknown>): Promise<boolean> {
    const done = work.then(
      () => true,
      () => true,
    );
    const blocked = `select from pg_locks where not granted and $1 = any (pg_blocking_pids(pid))`;
    let since: number | undefined;
    while (this.transaction && !(await Promise.race([done, sleep(40)]))) {
      const askedAt = performance.now();
      if ((await this.rig.sql(blocked, this.transaction.pid)).length === 0) continue;
      if (askedAt - (since ??= performance.now()) > 450) return true;
    }
    return false;
  }

  private async claim(): Promise<void> {
    const claimed = this.rig.claim();
    if (await this.waitsForTransaction(claimed)) {
      await this.endTransaction();
      await claimed;
      throw new Fault('A transaction stalls a claim', null);
    }
    await claimed;
  }

  private async expectBystanderToEnd(): Promise<void> {
    const { id } = await this.rig.queue.enqueue('bystander', null);
    for (let round = 0; await this.rig.admin.getJob(id); round++) {
      if (round > 300) throw new Fault('A transaction stalls other queues', id);
      await this.claim();
      await sleep(20);
    }
  }

  // The real queue

  private nameOf(id: string): string | undefined {
    return [...this.ids].find(([, other]) => other === id)?.[0];
  }

  /** Does an operation, and gives its reply in the model's terms. */
  private async send(operation: Operation, manager?: EntityManager): Promise<unknown> {
    const { queue: service, admin } = this.rig;
    const { queue = 'p', group } = operation as Of<'pause'>;
    const scope = group ? { group } : {};
    const job = 'job' in operation ? this.model.find(operation.job)! : undefined;
    const ref =
      'byKey' in operation
        ? { queue: job!.queue, key: job!.unique!, ...(job!.group && { group: job!.group }) }
        : this.ids.get(job?.name ?? '')!;
    const refusal = (error: { code?: string }): string => error.code ?? String(error);

    switch (operation.do) {
      case 'enqueue': {
        const jobs = operation.jobs.map(optionsOf) as { payload: string }[];
        const { payload, ...options } = jobs[0]!;
        const results = jobs[1]
          ? await service.enqueueMany(queue, jobs, { manager })
          : [await service.enqueue(queue, payload, { ...options, manager })];
        return results.map(({ id, duplicate }, index) => {
          if (!this.nameOf(id)) this.ids.set(operation.jobs[index]!.name, id);
          return { job: this.nameOf(id), duplicate };
        });
      }
      case 'flow': {
        const jobs = operation.jobs.map((one) => [
          one.name,
          { ...optionsOf(one), queue: one.queue ?? 'p', after: one.after ?? [] },
        ]);
        const ids = await service.enqueueFlow(Object.fromEntries(jobs), { manager });
        for (const [name, id] of Object.entries(ids)) this.ids.set(name, id);
        return;
      }
      case 'update': {
        const { payload, priority, delay } = operation;
        const changes = { payload, priority, delay: delay && delay * HOUR };
        return admin.update(ref, changes, { manager }).catch(refusal);
      }
      case 'retry':
      case 'cancel':
      case 'delete':
        return admin[operation.do](ref, { manager }).catch(refusal);
      case 'send':
        return service.sendTo(ref, 'note', operation.message, {
          unique: operation.unique,
          manager,
        });
      case 'redrive':
        return void (await admin.redrive(queue));
      case 'cancelMany':
        return void (await admin.cancelMany({ queue }));
      case 'erase':
        return void (await admin.deleteMany({ tag: operation.tag }));
      case 'pause':
        return admin.pause(queue, {
          ...scope,
          ...(operation.for && { for: operation.for * HOUR }),
        });
      case 'resume':
        return void (await admin.resume(queue, scope));
      case 'limit':
        return admin.setLimits(queue, limitsOf(operation.limits), scope);
      case 'advance':
        return this.rig.advance();
      case 'crash':
        return this.rig.crash();
      default:
        return this.tell(job!, operation as Command);
    }
  }

  /** Waits until the handler wants its next command, or its attempt's outcome is stored. */
  private async tell({ name }: Job, command: Command): Promise<unknown[] | undefined> {
    const run = this.runs.get(name)!;
    run.tell(command);
    const owned = 'select from pgqueue.job where id = $1 and process_id is not null';
    for (let round = 0; round < 1000; round++) {
      await sleep(Math.min(1 + round, 20));
      if (run.told) return run.told;
      if ((await this.rig.sql(owned, this.ids.get(name))).length === 0) return undefined;
    }
    throw new Fault(`A run does not get past ${command.do}`, this.rig.logs);
  }

  /** Reads all jobs by name, and learns the ids of those that the queue has made by itself. */
  private async read(): Promise<Map<string, Row>> {
    const rows = await this.rig.sql<Row>(
      `select id, state, payload, attempt, compensates_id from pgqueue.jobs where queue <> 'bystander' order by id`,
    );
    const byName = new Map(
      rows.map((row) => {
        const { id, compensates_id: undone, payload } = row;
        const name = this.nameOf(id) ?? (undone ? `undo ${this.nameOf(undone)}` : payload);
        if ((this.ids.get(name) ?? id) !== id) throw new Fault('A job was made twice', name);
        this.ids.set(name, id);
        return [name, row];
      }),
    );
    for (const { name } of this.model.jobs.filter((job) => this.model.isOutdated(job)))
      if ((byName.get(name)?.state ?? 'cancelled') === 'cancelled')
        this.model.apply({ do: 'cancel', job: name });
    return byName;
  }

  private async check(): Promise<void> {
    if (this.options.sought?.kind.startsWith('Broken') === false) return;
    const findings = await this.rig.sql<{ invariant: string }>('select * from pgqueue.check()');
    if (findings[0]) throw new Fault(`Broken: ${findings[0].invariant}`, findings);
  }

  // Comparing

  /** Lets the workers claim until they have started all that they must, and the states agree. */
  private async settle(): Promise<void> {
    const { rig, model } = this;
    if (this.transaction) {
      // What the transaction holds up happens after its end, so the two agree again only then.
      const heldUp = this.heldUp();
      if (this.differences(await this.read()).some(({ job }) => heldUp.has(job)))
        await this.endTransaction();
    }
    const started: Job[] = [];
    for (let round = 0; ; round++) {
      await this.claim();
      const rows = await this.read();
      for (const run of rig.puppets.started.splice(0)) started.push(this.accept(run));
      const heldUp = this.heldUp();
      const [difference] = this.differences(rows);
      const idle = model.jobs.find(
        (job) =>
          !heldUp.has(job.name) &&
          [job, ...model.rivalsOf(job)].every((one) => model.mayStart(one)),
      );
      const deaf = model
        .running()
        .find((job) => job.isCancelled && !this.runs.get(job.name)!.job.signal.aborted);
      if (!difference && !idle && !deaf) break;
      if (round > this.patience) {
        if (idle && !(difference && difference.job !== idle.name))
          throw new Fault('A job does not start', { job: idle.name, ...difference });
        if (deaf && !difference) throw new Fault('A cancelled job is not aborted', deaf.name);
        throw new Fault(
          `A job is ${difference!.actual.split(' ')[0]}, not ${difference!.expected[0]!.split(' ')[0]}`,
          difference,
        );
      }
      if (round > 2) await sleep(Math.min(round, 20));
    }
    for (const job of started) this.expectNoneOvertaken(job);
  }

  private accept(run: Run): Job {
    const name = `${run.job.isCompensating ? 'undo ' : ''}${this.nameOf(run.job.id)}`;
    const job = this.model.find(name);
    this.story.push(`  ${name} starts`);
    if (!job || !this.model.mayStart(job)) {
      const waitsFor = job && this.model.waitsFor(job).map((other) => other.name);
      throw new Fault('A job starts out of turn', {
        name,
        state: job && this.model.statesOf(job),
        waitsFor,
      });
    }
    this.model.start(job);
    this.lastStartAt = this.model.now;
    this.runs.set(name, run);
    if (job.undoes) expectSame('What is undone', run.undoing, job.undoes.reserved);
    else expectSame('A start', [run.job.payload, run.job.attempt], [job.payload, job.attempt]);
    return job;
  }

  /** Priority comes first. Within one priority and group, new jobs start as they came due. */
  private expectNoneOvertaken(job: Job): void {
    const { model } = this;
    const heldUp = this.heldUp();
    // A job with a key or in a flow comes into its lane only once that lets it through.
    const isNew = (one: Job): boolean =>
      one.runs === (one === job ? 1 : 0) &&
      !(one.undoes ?? one.flow ?? one.orderingKey ?? one.unique ?? one.debounce);
    const overtaken = model.jobs.find((other) => {
      if (other.queue !== job.queue || !model.isEligible(other) || heldUp.has(other.name))
        return false;
      // Jobs that may crash their process are claimed apart.
      if (job.crashes || other.crashes || model.rivalsOf(other).length > 0) return false;
      const lead = (job.priority ?? 0) - (other.priority ?? 0);
      if (lead !== 0) return lead > 0;
      return other.group === job.group && isNew(job) && isNew(other) && other.dueAt < job.dueAt;
    });
    if (overtaken) throw new Fault('A job overtakes', [job.name, overtaken.name]);
  }

  private differences(
    rows: Map<string, Row>,
  ): { job: string; actual: string; expected: string[] }[] {
    const { model } = this;
    return [...new Set([...rows.keys(), ...model.jobs.map(({ name }) => name)])].flatMap((name) => {
      const [row, job] = [rows.get(name), model.find(name)];
      const actual = row ? `${row.state} with ${row.payload} after ${row.attempt}` : 'deleted';
      const isOver =
        job && model.isOutdated(job) && model.hasFreeSlot(job.queue) && !this.heldUp().has(name);
      const states = isOver ? ['cancelled'] : job ? model.statesOf(job) : ['deleted'];
      // A job with something to undo outlasts its keepFor by a minute.
      if (job?.state === 'deleted' && job.unkept && job.reserved) states.push('cancelled');
      // Only a claim may notice an answer that came while its job was locked.
      if (job?.isParked && !model.mayStart(job)) states.push('blocked');
      const expected = states.map((state) =>
        state === 'deleted' ? state : `${state} with ${job!.payload} after ${job!.attempt}`,
      );
      return expected.includes(actual) ? [] : { job: name, actual, expected };
    });
  }

  // Liveness

  /** With all committed, resumed and due, every job ends, or shows why it waits. Then nothing is left. */
  private async drain(): Promise<void> {
    const { model, rig } = this;
    this.isInDrain = true;
    this.lastStartAt = model.now;
    this.story.push('Draining:');
    if (this.transaction) await this.close();
    await this.settle();
    for (const name of Object.keys(model.pausedUntil)) {
      const [queue, group] = name.split('/') as [(typeof QUEUES)[number], string];
      await this.step({ do: 'resume', queue, group: group || undefined });
    }
    for (let steps = 0; model.jobs.some(isLive); steps++) {
      if (steps > MOST_DRAIN_STEPS) throw new Fault('Jobs never end', steps);
      await this.step(await this.nextToDrain());
    }
    for (const job of model.jobs)
      if (job.state !== 'deleted' || job.unkept) await rig.admin.delete(this.ids.get(job.name)!);
    expectSame('Jobs are left', [...(await this.read()).keys()], []);
    await this.check();
  }

  private async nextToDrain(): Promise<Operation> {
    const { model } = this;
    const [running] = model.running();
    if (running) return { do: 'complete', job: running.name };
    const waiting = model.jobs.filter(isLive);
    // No delay, sleep or window lasts longer.
    if (model.now - this.lastStartAt < 2) return { do: 'advance' };
    this.lastStartAt = model.now;

    for (const { name } of waiting) {
      const { blockedBy, waitingFor } = (await this.rig.admin.getJob(this.ids.get(name)!))!;
      if (blockedBy.length + waitingFor.length === 0)
        throw new Fault('A job shows no reason', name);
    }
    const receiving = waiting.find((job) => job.wait?.do === 'receive' && job.isParked);
    if (receiving) return { do: 'send', job: receiving.name, message: 'last' };
    const dead = waiting
      .flatMap((job) => job.after ?? [])
      .find((job) => job.state === 'dead' && !job.reserved);
    if (dead) return { do: 'retry', job: dead.name };
    // A parent waits for ever if its child stands in line behind it, or behind another such parent.
    const parent = waiting.find((job) => job.isParked);
    if (parent) return { do: 'cancel', job: parent.name };
    throw new Fault(
      'Jobs wait for each other',
      waiting.map(({ name }) => name),
    );
  }
}

function limitsOf(limits: Limits): object {
  return Object.fromEntries(
    Object.entries(limits).map(([name, max]: [string, number | null]) => [
      name,
      max && /rate/i.test(name) ? { max, per: HOUR / 2 } : max,
    ]),
  );
}
