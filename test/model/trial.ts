import { setTimeout as sleep } from 'node:timers/promises';
import type { EntityManager, QueryRunner } from 'typeorm';
import { Driver, Fault, type Row } from './driver.js';
import { isLive, type Job, Model, share } from './model.js';
import { ENDINGS, type Made, type Of, type Operation, QUEUES } from './operations.js';
import type { Rig, Run } from './rig.js';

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

interface OpenTransaction {
  runner: QueryRunner;
  pid: number;
  ending: 'commit' | 'rollback';
  /** No further operation joins it: its snapshot is out of date, or the job for its message is not yet settled. */
  isSealed?: boolean;
  /** The model does these at the commit, as of the times when they were sent. */
  changes: [Operation, began: number][];
  /** The names of the jobs that it makes, changes or is refused by. */
  touched: string[];
  /** The model as it would be after the commit. */
  view: Model;
  /** For a slow statement of the engine: the model before it. The model has done its operation at once. */
  slow?: { operation: Operation; before: Model };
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

/** Whether an operation is likely to do something to a job, which is then picked more often. */
function isAffected(operation: Operation, job: Job): boolean {
  if (operation.do === 'retry') return job.state === 'dead' || job.state === 'cancelled';
  if (operation.do === 'send') return isLive(job) && job.runs > 0;
  if (operation.do === 'update') return job.state === 'waiting' || job.state === 'dead';
  return isLive(job) || job.state === 'dead';
}

function changedJobs(before: Model, after: Model): string[] {
  const own = (job?: Job): unknown =>
    job && {
      ...job,
      after: 0,
      children: 0,
      undoes: 0,
      parent: 0,
      badNews: 0,
      wait: job.wait?.until,
    };
  return after.jobs
    .filter((job) => !isSame(own(job), own(before.find(job.name))))
    .map(({ name }) => name);
}

function namedIn(operation: Operation, reply: unknown): string[] {
  return [operation, reply].flat().flatMap((one) => (one as { job?: string })?.job ?? []);
}

/** What stands of an operation, whatever happens between its reply and its commit. */
function settledParts(operation: Operation, reply: unknown): Operation[] {
  // A job whose cancel was put off keeps its new payload, although it no longer takes a delay.
  if (operation.do === 'update') return [{ ...operation, delay: undefined }, operation];
  if (operation.do !== 'enqueue') return [operation];
  // A duplicate stays dropped, even if its key is free by then.
  const replies = reply as { duplicate: boolean }[];
  const jobs = operation.jobs.filter(
    (job, index) => !replies[index]!.duplicate || job.replace || job.debounce,
  );
  return [{ ...operation, jobs }];
}

/** Does a sequence of operations on the real queue and on the model, and compares them after each. */
export class Trial {
  /** The operations that were done, with the jobs that they picked. */
  readonly done: Operation[] = [];
  /** All that happened, to be read by whoever mends a fault. */
  readonly story: string[] = [];
  steps = 0;
  isInDrain = false;
  private model = new Model();
  private readonly driver: Driver;
  private lastStartAt = 0;
  private transaction?: OpenTransaction;

  constructor(
    private readonly rig: Rig,
    private readonly options: TrialOptions = {},
  ) {
    this.driver = new Driver(rig);
  }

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
    if (!this.transaction && operation.do === 'close') return undefined;
    // A transaction ends as its first operation says. Of the later ones, those that would commit join it.
    if (this.transaction && operation.open === 'rollback') delete operation.open;
    if (this.transaction?.slow || this.transaction?.isSealed) delete operation.open;
    if (this.transaction || !operation.open) delete operation.isolated;
    if (this.transaction || operation.open) delete operation.slow;
    // In a race, each job of a call may fall on another side.
    if (operation.do === 'enqueue' && this.transaction) {
      const keys = operation.jobs.flatMap(({ unique }) => unique ?? []);
      const meetsItself = !operation.open && new Set(keys).size < keys.length;
      if (this.transaction.slow || meetsItself) operation.jobs.length = 1;
    }
    if (operation.do === 'claim' && !operation.slow) return undefined;
    if (operation.do === 'deliver') {
      const key = { ...operation.jobs[0]!, queue: operation.queue ?? 'p' };
      // `completeWith` has ended its job for senders before its outcome is sent.
      if (!key.unique || this.transaction?.slow?.operation.do === 'completeWith') return undefined;
      const seen = operation.open ? this.seenInTransaction() : this.transaction?.slow?.before;
      operation.holder = (seen ?? model).holderOf(key)?.name;
    }
    if (operation.do === 'flow') {
      const names = operation.jobs.map(({ name }) => name);
      for (const job of operation.jobs)
        job.after &&= job.after.filter((one) => names.includes(one));
    }
    if (operation.do === 'limit' && operation.group) {
      delete operation.limits.globalConcurrency;
      delete operation.limits.rateLimit;
    }
    // A run times its open wait by the process's clock, which the test does not move.
    if (
      operation.do === 'advance' &&
      model.running().some(({ wait }) => wait && wait.until > model.now && wait.until < Infinity)
    )
      return undefined;
    if (operation.do === 'crash' && this.done.filter((one) => one.do === 'crash').length > 2)
      return undefined;
    if (!('job' in operation)) return operation;

    const fitting = model.jobs.filter((job) => this.fits(operation, job));
    const heldUp = this.heldUp();
    const likely = fitting.flatMap((job) => {
      const weight = (isAffected(operation, job) ? 4 : 1) * (heldUp.has(job.name) ? 4 : 1);
      return Array<Job>(weight).fill(job);
    });
    const job =
      typeof operation.job === 'number'
        ? likely[operation.job % likely.length]
        : fitting.find(({ name }) => name === operation.job);
    if (!job) return undefined;
    if (model.holderOf(job) !== job || this.transaction) delete operation.byKey;
    if (operation.do === 'children') {
      if (job.reserved) delete operation.compensate;
      // That would be refused.
      for (const child of operation.jobs)
        if (share('orderingKey', job, { queue: 'p', group: job.group, ...child }))
          delete child.orderingKey;
    }
    return { ...operation, job: job.name };
  }

  private fits(operation: Operation, job: Job): boolean {
    if (!this.driver.ids.has(job.name)) return false;
    if (!isCommand(operation)) {
      // Whether a job that is not kept has gone yet is left open.
      const later = this.transaction?.view.find(job.name) ?? job;
      if ([job, later].some((one) => one.state === 'deleted' && one.unkept)) return false;
      // Nobody can know of a job before it is committed.
      if (this.transaction?.slow && !this.transaction.slow.before.find(job.name)) return false;
      return !(job.undoes && (operation.do === 'send' || operation.do === 'update'));
    }
    if (job.state !== 'running' || (job.undoes && !job.undoes.reserved)) return false;
    if (this.transaction?.slow && this.transaction.slow.before.find(job.name)?.state !== 'running')
      return false;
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
    if (operation.slow) return this.performSlowly(operation);
    if (operation.open) await this.performInTransaction(operation);
    else await this.perform(operation);
    // An enqueue may have handed its job over.
    if (operation.do === 'enqueue')
      for (const run of this.rig.puppets.started.splice(0))
        this.expectNoneOvertaken(this.accept(run));
    if (this.transaction?.slow) await this.endTransaction();
    if (!operation.hurry || this.transaction) await this.settle();
    else await this.read();
    await this.check();
  }

  // Transactions

  private async begin({ open: ending = 'commit', isolated }: Operation): Promise<OpenTransaction> {
    const runner = this.rig.dataSource.createQueryRunner();
    await runner.startTransaction(isolated ? 'REPEATABLE READ' : undefined);
    const [{ pid }] = (await runner.query('select pg_backend_pid() as pid')) as [{ pid: number }];
    return { runner, pid, ending, isSealed: isolated, changes: [], touched: [], view: this.model };
  }

  private seenInTransaction(): Model {
    const seen = this.model.copy();
    for (const change of this.transaction?.changes ?? []) seen.apply(...change);
    return seen;
  }

  private async performInTransaction(operation: Operation): Promise<void> {
    const transaction = (this.transaction ??= await this.begin(operation));
    if (operation.do === 'deliver') transaction.isSealed = true;
    const began = this.model.tick();
    const before = this.seenInTransaction();
    const view = (transaction.view = before.copy());
    const expected = view.apply(operation, began);
    const changed = changedJobs(before, view);
    transaction.touched.push(...changed, ...namedIn(operation, expected));
    for (const part of changed[0] ? settledParts(operation, expected) : [])
      transaction.changes.push([part, began]);
    const actual = await this.send(operation, transaction.runner.manager);
    expectSame(`The reply to ${operation.do}`, actual, expected);
    await this.driver.readingIn(transaction.runner, () => this.driver.read());
  }

  private async performSlowly(operation: Operation): Promise<void> {
    const { driver, model } = this;
    const transaction = (this.transaction = await this.begin(operation));
    const before = model.copy();
    await driver.readingIn(transaction.runner, async () => {
      const actual = await this.rig.slowly(await transaction.runner.connect(), () =>
        this.send(operation),
      );
      expectSame(`The reply to ${operation.do}`, actual, model.apply(operation));
      await driver.read();
    });
    for (const run of this.rig.puppets.started.splice(0)) this.accept(run);
    transaction.slow = { operation, before };
    transaction.touched = changedJobs(before, model);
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
    const { runner, ending, changes } = this.transaction!;
    this.story.push(`  ${ending}`);
    this.transaction = undefined;
    await (ending === 'commit' ? runner.commitTransaction() : runner.rollbackTransaction());
    await runner.release();
    if (ending === 'commit') for (const change of changes) this.model.apply(...change);
    for (const name of this.driver.ids.keys())
      if (!this.model.find(name)) this.driver.ids.delete(name);
    // Nobody hears of a rollback. And if a worker is full, only its poll finds the moves that a lock put off.
    const [hint] = await this.rig.sql('select from pgqueue.job_hint limit 1');
    if (ending === 'rollback' || hint) await this.rig.poll();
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
    const isWide = ['crash', 'redrive', 'cancelMany', 'erase'].includes(operation.do);
    const jobs = [...model.jobs, ...(this.transaction?.view.jobs ?? [])];
    const mayExpire = operation.do === 'advance' && jobs.some((job) => job.expiresAt < Infinity);
    if (this.transaction && (isWide || mayExpire)) await this.close();
    const reply = this.send(operation);
    const slow = this.transaction?.slow;
    if (slow) {
      if (await this.waitsForTransaction(reply, 1000)) await this.endTransaction();
      if (!isSame(await reply, model.copy().apply(operation)) && slow.operation.do !== 'claim') {
        // Of two operations at once, either may count as the first.
        this.model = slow.before;
        expectSame(`The reply to ${operation.do}`, await reply, this.model.apply(operation));
        return void this.model.apply(slow.operation);
      }
    } else if (this.transaction) {
      const view = model.copy();
      const ifFirst = structuredClone(view.apply(operation));
      const named = namedIn(operation, ifFirst);
      const heldUp = this.heldUp(view);
      const isRelated = [...changedJobs(model, view), ...named].some((name) => heldUp.has(name));
      // An enqueue asks for a held key again and again, and so is seldom seen waiting.
      const longestMs = operation.do === 'enqueue' ? (isRelated ? 1000 : 10_000) : Infinity;
      if (await this.waitsForTransaction(reply, longestMs)) {
        await this.expectBystanderToEnd();
        if (!isRelated)
          throw new Fault(`A transaction stalls an unrelated ${operation.do}`, [...heldUp]);
        const { changes, ending } = this.transaction;
        await this.endTransaction();
        if (isCommand(operation) && !(await reply) !== !model.copy().apply(operation)) {
          // Its wait looked before the commit, which has brought its answer or would have moved it away.
          expectSame(`The reply to ${operation.do}`, await reply, ifFirst);
          for (const change of ending === 'commit' ? changes : []) view.apply(...change);
          return void (this.model = view);
        }
      } else if (isRelated && this.isOvertakenMessage(operation)) {
        expectSame(`The reply to ${operation.do}`, await reply, model.copy().apply(operation));
        await this.endTransaction();
        return void model.apply(operation);
      }
    }
    const actual = await reply;
    expectSame(`The reply to ${operation.do}`, actual, model.apply(operation));
  }

  /** A message for a job that the open transaction ends or replaces counts as sent after that. */
  private isOvertakenMessage(operation: Operation): boolean {
    if (operation.do !== 'send' && operation.do !== 'deliver') return false;
    const { queue = 'p' } = operation as Of<'deliver'>;
    const key =
      operation.do === 'send' ? this.model.find(operation.job)! : { ...operation.jobs[0]!, queue };
    const holder = this.model.holderOf(key);
    // It has not waited for the key, so it has made its own job.
    if (!holder && operation.do === 'deliver') return false;
    return holder?.name !== this.seenInTransaction().holderOf(key)?.name;
  }

  /** Some statements try for a lock and soon go on without it, which does not count. */
  private async waitsForTransaction(
    work: Promise<unknown>,
    longestMs = Infinity,
  ): Promise<boolean> {
    const done = work.then(
      () => true,
      () => true,
    );
    const blocked = `select from pg_locks where not granted and $1 = any (pg_blocking_pids(pid))`;
    const startedAt = performance.now();
    let since: number | undefined;
    while (this.transaction && !(await Promise.race([done, sleep(40)]))) {
      const askedAt = performance.now();
      if (askedAt - startedAt > longestMs) return true;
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
      await this.rig.poll();
      await sleep(20);
    }
  }

  private send(operation: Operation, manager?: EntityManager): Promise<unknown> {
    const job = 'job' in operation ? this.model.find(operation.job) : undefined;
    return this.driver.send(operation, job, manager);
  }

  /** Reads all jobs, and tells the model what it has left to the workers' timing. */
  private async read(): Promise<Map<string, Row>> {
    const byName = await this.driver.read();
    for (const { name } of this.model.jobs.filter((job) => this.model.isOutdated(job)))
      if ((byName.get(name)?.state ?? 'cancelled') === 'cancelled')
        this.model.apply({ do: 'cancel', job: name });
    // A compensation with no step to undo has no run that the test could hold.
    for (const job of this.model.jobs) {
      const isEmpty = job.undoes && (!job.undoes.reserved || job.hasUndone);
      if (!isEmpty || !this.model.isEligible(job) || byName.has(job.name)) continue;
      this.model.start(job);
      this.model.apply({ do: 'complete', job: job.name });
    }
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
        .find((job) => job.isCancelled && !this.driver.runs.get(job.name)!.job.signal.aborted);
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
    for (const job of started) {
      this.expectNoneOvertaken(job);
      // The result of a job that is gone may have been erased.
      if (!job.after?.length || job.after.some(({ state }) => state === 'deleted')) continue;
      const inputs = await this.driver.runs.get(job.name)!.job.inputs<Record<string, unknown>>();
      expectSame(
        'Inputs',
        job.after.map(({ name }) => inputs[name]),
        job.after.map(({ payload }) => payload),
      );
    }
  }

  private accept(run: Run): Job {
    const name = `${run.job.isCompensating ? 'undo ' : ''}${this.driver.nameOf(run.job.id)}`;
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
    this.driver.runs.set(name, run);
    if (job.undoes) expectSame('What is undone', run.undoing, job.undoes.reserved);
    else expectSame('A start', [run.job.payload, run.job.attempt], [job.payload, job.attempt]);
    expectSame('A kind', run.job.kind, job.kind);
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
      if (other.group && model.mayCountLate) return false;
      // Jobs that may crash their process are claimed apart.
      if (job.crashes || other.crashes || model.rivalsOf(other).length > 0) return false;
      // It may have been waiting for the earlier job with its key, which only this claim has cancelled.
      if (model.jobs.some((one) => one !== other && share('debounce', one, other))) return false;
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
      const describe = (state: string, { payload, attempt }: Row | Job): string =>
        state === 'deleted'
          ? state
          : `${state} with ${payload}${state === 'cancelled' ? '' : ` after ${attempt}`}`;
      const actual = row ? describe(row.state, row) : 'deleted';
      const isOver =
        job && model.isOutdated(job) && model.hasFreeSlot(job.queue) && !this.heldUp().has(name);
      const states = isOver ? ['cancelled'] : job ? model.statesOf(job) : ['deleted'];
      const wasSentTo = this.done.some((one) => one.do === 'send' && one.job === name);
      // A job with something to undo, children or unread messages, outlasts its keepFor, and a dead one waits to be pruned.
      if (
        job?.state === 'deleted' &&
        job.unkept &&
        (job.reserved || job.children[0] || job.unread[0] || wasSentTo || job.wasDead)
      )
        states.push('cancelled', 'completed');
      // Only a claim may notice an answer that came while its job was locked.
      if (job?.isParked && !model.mayStart(job)) states.push('blocked');
      const expected = states.map((state) => (job ? describe(state, job) : state));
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
    for (const name of model.stopped) {
      const [queue, handler] = name.split('/') as [(typeof QUEUES)[number], Made];
      await this.step({ do: 'work', queue, handler });
    }
    for (let steps = 0; model.jobs.some(isLive); steps++) {
      if (steps > MOST_DRAIN_STEPS) throw new Fault('Jobs never end', steps);
      await this.step(await this.nextToDrain());
    }
    for (const { id, state, compensates_id } of (await this.read()).values()) {
      if (compensates_id && state === 'dead') await rig.admin.cancel(id);
      await rig.admin.delete(id);
    }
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
      const { blockedBy, waitingFor } = (await this.rig.admin.getJob(this.driver.ids.get(name)!))!;
      if (blockedBy.length + waitingFor.length === 0)
        throw new Fault('A job shows no reason', name);
    }
    const receiving = waiting.find((job) => job.wait?.do === 'receive' && job.isParked);
    if (receiving) return { do: 'send', job: receiving.name, message: 'last' };
    const dead = waiting
      .flatMap((job) => job.after ?? [])
      .find((job) => job.state === 'dead' && !job.isUndone);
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
