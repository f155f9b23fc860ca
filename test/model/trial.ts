import { setTimeout as sleep } from 'node:timers/promises';
import type { EntityManager } from 'typeorm';
import { Driver, Fault, isSame, type Row } from './driver.js';
import { fit } from './fit.js';
import { Model } from './model.js';
import { isCommand, type Made, type Of, type Operation, type Queue } from './operations.js';
import type { Rig, Run } from './rig.js';
import { isLive, type Job } from './state.js';
import { OpenTransaction, withoutEarlyDuplicates } from './transaction.js';

const MOST_DRAIN_STEPS = 300;

function expectSame(kind: string, actual: unknown, expected: unknown): void {
  if (!isSame(actual, expected)) throw new Fault(kind, { actual, expected });
}

function expectReply(operation: Operation, actual: unknown, model: Model): void {
  expectSame(`The reply to ${operation.do}`, actual, model.apply(operation));
}

export interface TrialOptions {
  /** The one fault to look for, which spares a shrinking run the other checks. */
  sought?: { kind: string; isInDrain: boolean };
  /** It soon gives up waiting, for when a failure is likely. */
  isHasty?: boolean;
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
  /** The compensations that a slow claim has taken, which are seen to start only later. */
  private readonly takenSlowly = new Set<string>();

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
        if (this.transaction?.mustPrecede(given, this.model))
          await this.stepIfFitting({ do: 'close' });
        await this.stepIfFitting(given);
      }
      if (this.options.sought?.isInDrain !== false) await this.drain();
    } finally {
      await this.transaction?.end('rollback');
    }
  }

  private async stepIfFitting(given: Operation): Promise<void> {
    const { model, transaction, done } = this;
    const operation = fit(given, { model, transaction, done, ids: this.driver.ids });
    if (!operation) return;
    done.push(operation);
    await this.step(operation);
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

  private async performInTransaction(operation: Operation): Promise<void> {
    const { rig, model } = this;
    const transaction = (this.transaction ??= await OpenTransaction.begin(rig, operation, model));
    const expected = transaction.add(operation, model);
    const actual = await this.send(operation, transaction.runner.manager);
    expectSame(`The reply to ${operation.do}`, actual, expected);
    await this.driver.readingIn(transaction.runner, () => this.driver.read());
  }

  private async performSlowly(operation: Operation): Promise<void> {
    const { rig, driver, model } = this;
    const transaction = (this.transaction = await OpenTransaction.begin(rig, operation, model));
    const before = model.copy();
    await driver.readingIn(transaction.runner, async () => {
      const client = await transaction.runner.connect();
      expectReply(operation, await rig.slowly(client, () => this.send(operation)), model);
      for (const [name, { state }] of await driver.read())
        if (
          state === 'running' &&
          model.find(name)?.undoes &&
          model.find(name)!.state === 'waiting'
        )
          this.takenSlowly.add(name);
    });
    for (const run of rig.puppets.started.splice(0)) this.accept(run);
    transaction.addSlow(operation, before, model);
  }

  private heldUp(): Set<string> {
    return this.transaction?.heldUp(this.model) ?? new Set();
  }

  private async endTransaction(): Promise<void> {
    const transaction = this.transaction!;
    this.story.push(`  ${transaction.ending}`);
    this.transaction = undefined;
    await transaction.end();
    transaction.endIn(this.model);
    for (const name of this.driver.ids.keys())
      if (!this.model.find(name)) this.driver.ids.delete(name);
    // Nobody hears of a rollback. And if a worker is full, only its poll finds the moves that a lock put off.
    const [hint] = await this.rig.sql('select from pgqueue.job_hint limit 1');
    if (transaction.ending === 'rollback' || hint) await this.rig.poll();
  }

  private async close(): Promise<void> {
    await this.endTransaction();
    await this.settle();
    await this.check();
  }

  private async perform(operation: Operation): Promise<void> {
    const reply = this.send(operation);
    if (!this.transaction) expectReply(operation, await reply, this.model);
    else if (this.transaction.slow) await this.race(operation, reply, this.transaction);
    else await this.performBeside(operation, reply, this.transaction);
  }

  /** Of two operations at once, either may count as the first. */
  private async race(
    given: Operation,
    reply: Promise<unknown>,
    transaction: OpenTransaction,
  ): Promise<void> {
    const slow = transaction.slow!;
    if (await transaction.blocks(reply, 1000)) await this.endTransaction();
    const [operation, actual] = withoutEarlyDuplicates(given, await reply, slow.before);
    if (slow.operation.do === 'claim' || isSame(actual, this.model.copy().apply(operation)))
      return expectReply(operation, actual, this.model);
    this.expectEarly(operation, actual, slow.before, (model) => model.apply(slow.operation));
  }

  /**
   * An operation that waits for the open transaction takes effect after it. It may wait only if it has
   * to do with that transaction's jobs, and other jobs must go on meanwhile.
   */
  private async performBeside(
    operation: Operation,
    reply: Promise<unknown>,
    transaction: OpenTransaction,
  ): Promise<void> {
    const { model } = this;
    const before = model.copy();
    const isRelated = transaction.concerns(operation, model);
    // An enqueue asks for a held key again and again, and so is seldom seen waiting.
    const longestMs = operation.do === 'enqueue' ? (isRelated ? 1000 : 10_000) : Infinity;
    if (!(await transaction.blocks(reply, longestMs))) {
      if (!isRelated || !transaction.overtakesMessage(operation, model))
        return expectReply(operation, await reply, model);
      expectReply(operation, await reply, before);
      await this.endTransaction();
      return void model.apply(operation);
    }

    await this.expectBystanderToEnd();
    if (!isRelated)
      throw new Fault(`A transaction stalls an unrelated ${operation.do}`, [...this.heldUp()]);
    await this.endTransaction();
    const actual = await reply;
    if (!isCommand(operation) || isSame(actual, model.copy().apply(operation)))
      return expectReply(...withoutEarlyDuplicates(operation, actual, before), model);
    // Its wait looked before the commit, which has brought its answer or would have moved it away.
    this.expectEarly(operation, actual, before, (model) => transaction.endIn(model));
  }

  /** The operation came before the commit. Of a handler's command, perhaps only the replay did. */
  private expectEarly(
    operation: Operation,
    actual: unknown,
    before: Model,
    commit: (model: Model) => void,
  ): void {
    this.model = before.copy();
    if (isSame(actual, this.model.apply(operation))) return commit(this.model);
    this.model = before;
    if (isCommand(operation)) before.catchUp(before.find((operation as Of<'step'>).job)!);
    commit(before);
    expectReply(operation, actual, before);
  }

  private async claim(): Promise<void> {
    const claimed = this.rig.claim();
    if (await this.transaction?.blocks(claimed)) {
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
    for (const job of this.model.jobs.filter((one) => this.model.isOutdated(one))) {
      const { state = 'cancelled' } = byName.get(job.name) ?? {};
      if (state === 'cancelled') this.model.apply({ do: 'cancel', job: job.name });
    }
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
    const findings = await this.rig.check();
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
    // Others may come free only through these claims, which cancel outdated jobs and run empty compensations.
    const eligible = model.jobs.filter((job) => model.isEligible(job));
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
      this.expectNoneOvertaken(job, eligible);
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
  private expectNoneOvertaken(job: Job, others = this.model.jobs): void {
    if (this.takenSlowly.delete(job.name)) return;
    const { model } = this;
    const heldUp = this.heldUp();
    // A job with a key or in a flow comes into its lane only once that lets it through.
    const isNew = (one: Job): boolean =>
      one.runs === (one === job ? 1 : 0) &&
      !(one.undoes ?? one.flow ?? one.orderingKey ?? one.unique ?? one.debounce);
    const overtaken = others.find((other) => {
      if (other.queue !== job.queue || !model.isEligible(other) || heldUp.has(other.name))
        return false;
      if (other.group && model.mayCountLate) return false;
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
      const [queue, group] = name.split('/') as [Queue, string];
      await this.step({ do: 'resume', queue, group: group || undefined });
    }
    for (const name of model.stopped) {
      const [queue, handler] = name.split('/') as [Queue, Made];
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
