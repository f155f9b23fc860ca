import { setTimeout as sleep } from 'node:timers/promises';
import type { QueryRunner } from 'typeorm';
import { isSame } from './driver.js';
import type { Model } from './model.js';
import type { Of, Operation } from './operations.js';
import type { Rig } from './rig.js';
import { isLive, type Job, type Key, type Options, share } from './state.js';

type Change = [Operation, began: number];
type Enqueued = { job: string; duplicate: boolean };

/** A transaction that stays open while other operations are done, and what the model knows of it. */
export class OpenTransaction {
  /** No further operation joins it: its snapshot is out of date, or the job for its message is not yet settled. */
  isSealed = false;
  /** For a slow statement of the engine: the model before it. The model has done its operation at once. */
  slow?: { operation: Operation; before: Model };
  /** The model does these at the commit, as of the times when they were sent. */
  private readonly changes: Change[] = [];
  /** The names of the jobs that it makes, changes or is refused by. */
  private readonly touched: string[] = [];

  private constructor(
    private readonly rig: Rig,
    readonly runner: QueryRunner,
    private readonly pid: number,
    readonly ending: 'commit' | 'rollback',
    /** The model as it was after its latest operation. */
    public view: Model,
  ) {}

  static async begin(rig: Rig, first: Operation, model: Model): Promise<OpenTransaction> {
    const runner = rig.dataSource.createQueryRunner();
    await runner.startTransaction(first.isolated ? 'REPEATABLE READ' : undefined);
    const [{ pid }] = (await runner.query('select pg_backend_pid() as pid')) as [{ pid: number }];
    const transaction = new OpenTransaction(rig, runner, pid, first.open ?? 'commit', model);
    transaction.isSealed = Boolean(first.isolated);
    return transaction;
  }

  async end(ending = this.ending): Promise<void> {
    await this.runner[`${ending}Transaction`]();
    await this.runner.release();
  }

  /** Tells a model that it has ended. */
  endIn(model: Model): void {
    model.takenKeys = [];
    // A message for a key whose job has ended goes to the job that has the key after the commit.
    const isLate = ([one]: Change): number =>
      Number(one.do === 'send' && one.byKey === true && !model.holderOf(model.find(one.job)!));
    const changes = this.changes.toSorted((a, b) => isLate(a) - isLate(b));
    if (this.ending === 'commit') for (const change of changes) model.apply(...change);
    model.apply({ do: 'close' });
  }

  /** A copy of the model with its changes so far. */
  seenIn(model: Model): Model {
    const seen = Object.assign(model.copy(), { takenKeys: [] });
    for (const change of this.changes) seen.apply(...change);
    return seen;
  }

  /** Notes an operation that joins it, and gives the reply that the caller must get. */
  add(operation: Operation, model: Model): unknown {
    if (operation.do === 'deliver') this.isSealed = true;
    const began = model.tick();
    const before = this.seenIn(model);
    const view = (this.view = before.copy());
    const reply = view.apply(operation, began);
    const changed = changedJobs(before, view);
    this.touched.push(...changed, ...namedIn(operation, reply));
    for (const part of changed[0] ? settledParts(operation, reply, before, view) : [])
      this.changes.push([part, began]);
    for (const job of view.jobs.filter((one) => view.holderOf(one) === one))
      if (before.holderOf(job)?.name !== job.name) model.takenKeys.push(job);
    return reply;
  }

  /** Notes the slow statement that it stands for. */
  addSlow(operation: Operation, before: Model, after: Model): void {
    Object.assign(this, { slow: { operation, before }, isSealed: true });
    this.touched.push(...changedJobs(before, after));
  }

  /** The names of the jobs that it may hold up. */
  heldUp(model: Model): Set<string> {
    const names = new Set(this.touched);
    const jobs = [...model.jobs, ...this.view.jobs];
    for (const name of names)
      for (const job of jobs.filter((one) => one.name === name))
        for (const other of jobs) if (areKin(job, other)) names.add(other.name);
    return names;
  }

  /** Whether an operation has to do with those jobs. */
  concerns(operation: Operation, model: Model): boolean {
    const after = model.copy();
    const named = namedIn(operation, after.apply(operation));
    const heldUp = this.heldUp(after);
    return [...changedJobs(model, after), ...named].some((name) => heldUp.has(name));
  }

  /** An operation on many jobs would fall on both sides of it, which the model cannot follow. */
  mustPrecede(operation: Operation, model: Model): boolean {
    return operation.do === 'advance'
      ? [...model.jobs, ...this.view.jobs].some((job) => job.expiresAt < Infinity)
      : ['crash', 'redrive', 'cancelMany', 'erase'].includes(operation.do);
  }

  /** A message for a job that it ends or replaces counts as sent after that. */
  overtakesMessage(operation: Operation, model: Model): boolean {
    if (operation.do !== 'send' && operation.do !== 'deliver') return false;
    const { queue = 'p' } = operation as Of<'deliver'>;
    const key =
      operation.do === 'send' ? model.find(operation.job)! : { ...operation.jobs[0]!, queue };
    const holder = model.holderOf(key);
    // It has not waited for the key, so it has made its own job.
    if (!holder && operation.do === 'deliver') return false;
    return holder?.name !== this.seenIn(model).holderOf(key)?.name;
  }

  /** Whether `work` waits for it. Some statements try for a lock and soon go on without it, which does not count. */
  async blocks(work: Promise<unknown>, longestMs = Infinity): Promise<boolean> {
    const done = Promise.allSettled([work]);
    const blocked = `select from pg_locks where not granted and $1 = any (pg_blocking_pids(pid))`;
    const startedAt = performance.now();
    let since: number | undefined;
    while (!(await Promise.race([done, sleep(40)]))) {
      const askedAt = performance.now();
      if (askedAt - startedAt > longestMs) return true;
      if ((await this.rig.sql(blocked, this.pid)).length === 0) continue;
      if (askedAt - (since ??= performance.now()) > 450) return true;
    }
    return false;
  }
}

/**
 * Duplicates are found by reading. So an enqueue may have dropped some before a commit that its other jobs
 * have waited for, but none that comes after such a job with its key. This leaves them out of it and its reply.
 */
export function withoutEarlyDuplicates(
  operation: Operation,
  reply: unknown,
  before: Model,
): [Operation, unknown] {
  if (operation.do !== 'enqueue') return [operation, reply];
  const view = before.copy();
  const ifFirst = view.apply(operation) as Enqueued[];
  const late: Of<'enqueue'> = { ...operation, jobs: [] };
  const replies = (reply as Enqueued[]).filter((actual, index) => {
    const job = operation.jobs[index]!;
    const isEarly =
      isSame(actual, ifFirst[index]) &&
      isDropped(job.name, actual, view) &&
      !late.jobs.some((earlier) => shareAny(earlier, job, DEDUPLICATING));
    return !isEarly && late.jobs.push(job);
  });
  return [late, replies];
}

/** Whether a job of an enqueue has left no trace in the model `after` it. */
const isDropped = (name: string, { job, duplicate }: Enqueued, after: Model): boolean =>
  duplicate && after.find(job)!.payload !== name;

/** What stands of an operation, whatever happens between its reply and its commit. */
function settledParts(
  operation: Operation,
  reply: unknown,
  before: Model,
  after: Model,
): Operation[] {
  if (operation.do === 'retry')
    return [{ ...operation, wasLive: isLive(before.find(operation.job)!) }];
  // A job whose cancel was put off keeps its new payload, although it no longer takes a delay.
  if (operation.do === 'update') return [{ ...operation, delay: undefined }, operation];
  if (operation.do !== 'enqueue') return [operation];
  // A duplicate stays dropped, even if its key is free by then.
  const replies = reply as Enqueued[];
  const jobs = operation.jobs.filter(({ name }, at) => !isDropped(name, replies[at]!, after));
  return [{ ...operation, jobs }];
}

const DEDUPLICATING = ['unique', 'debounce', 'throttle'] as const;
const shareAny = (a: Options, b: Options, keys: readonly Key[]): boolean =>
  keys.some((key) => share(key, a, b));

/** Whether one job's fate can depend on the other's. */
function areKin(a: Job, b: Job): boolean {
  const leadsTo = (from: Job, to: Job): boolean =>
    [...from.children, from.undoes].some((one) => one?.name === to.name);
  return (
    shareAny(a, b, [...DEDUPLICATING, 'orderingKey']) ||
    leadsTo(a, b) ||
    leadsTo(b, a) ||
    (a.flow !== undefined && a.flow === b.flow)
  );
}

function changedJobs(before: Model, after: Model): string[] {
  const links = { after: 0, children: 0, undoes: 0, parent: 0, badNews: 0 };
  const own = (job?: Job): unknown => job && { ...job, ...links, wait: job.wait?.until };
  return after.jobs
    .filter((job) => !isSame(own(job), own(before.find(job.name))))
    .map(({ name }) => name);
}

function namedIn(operation: Operation, reply: unknown): string[] {
  return [operation, reply].flat().flatMap((one) => (one as { job?: string })?.job ?? []);
}
