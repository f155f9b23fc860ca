import type { Model } from './model.js';
import { ENDINGS, isCommand, type Operation } from './operations.js';
import { isLive, type Job, share } from './state.js';
import type { OpenTransaction } from './transaction.js';

/** How far a trial has come. */
export interface Scene {
  model: Model;
  transaction?: OpenTransaction;
  done: Operation[];
  /** The ids of the jobs that callers can know of, by name. */
  ids: Map<string, string>;
}

/** Picks a drawn operation's job, and leaves out what makes no sense in this scene. */
export function fit(given: Operation, scene: Scene): Operation | undefined {
  const { model, transaction, done } = scene;
  const operation = structuredClone(given);
  // A transaction ends as its first operation says. Of the later ones, those that would commit join it.
  if (transaction && (operation.open === 'rollback' || transaction.isSealed)) delete operation.open;
  if (transaction || !operation.open) delete operation.isolated;
  if (transaction || operation.open) delete operation.slow;

  switch (operation.do) {
    case 'close':
      return transaction && operation;
    case 'claim':
      return operation.slow ? operation : undefined;
    case 'crash':
      return done.filter((one) => one.do === 'crash').length > 2 ? undefined : operation;
    case 'advance': {
      // A run times its open wait by the process's clock, which the test does not move.
      const isTimed = ({ wait }: Job) => wait && wait.until > model.now && wait.until < Infinity;
      return model.running().some(isTimed) ? undefined : operation;
    }
    case 'deliver': {
      const key = { ...operation.jobs[0]!, queue: operation.queue ?? 'p' };
      // `completeWith` has ended its job for senders before its outcome is sent.
      if (!key.unique || transaction?.slow?.operation.do === 'completeWith') return undefined;
      const seen = operation.open ? transaction?.seenIn(model) : transaction?.slow?.before;
      return { ...operation, holder: (seen ?? model).takerOf(key)?.name };
    }
    case 'flow': {
      const names = operation.jobs.map(({ name }) => name);
      for (const job of operation.jobs)
        job.after &&= job.after.filter((one) => names.includes(one));
      return operation;
    }
    case 'limit':
      if (operation.group) delete operation.limits.globalConcurrency;
      if (operation.group) delete operation.limits.rateLimit;
      return operation;
  }
  if (!('job' in operation)) return operation;

  const job = pick(operation, scene);
  if (!job) return undefined;
  if (model.holderOf(job) !== job || transaction) delete operation.byKey;
  if (operation.do === 'children') {
    if (job.reserved) delete operation.compensate;
    // That would be refused.
    for (const child of operation.jobs)
      if (share('orderingKey', job, { queue: 'p', group: job.group, ...child }))
        delete child.orderingKey;
  }
  return { ...operation, job: job.name };
}

/** A number picks more often a job that the operation would change, or that the transaction holds up. */
function pick(operation: Operation & { job: string | number }, scene: Scene): Job | undefined {
  const fitting = scene.model.jobs.filter((job) => suits(operation, job, scene));
  if (typeof operation.job === 'string') return fitting.find(({ name }) => name === operation.job);
  const heldUp = scene.transaction?.heldUp(scene.model);
  const likely = fitting.flatMap((job) => {
    const weight = (isAffected(operation, job) ? 4 : 1) * (heldUp?.has(job.name) ? 4 : 1);
    return Array<Job>(weight).fill(job);
  });
  return likely[operation.job % likely.length];
}

function isAffected(operation: Operation, job: Job): boolean {
  if (operation.do === 'retry') return job.state === 'dead' || job.state === 'cancelled';
  if (operation.do === 'send') return isLive(job) && job.runs > 0;
  if (operation.do === 'update') return job.state === 'waiting' || job.state === 'dead';
  return isLive(job) || job.state === 'dead';
}

function suits(operation: Operation, job: Job, { model, ids, transaction }: Scene): boolean {
  // Nobody can know of a job, or of its start, before that is committed.
  const earlier = transaction?.slow ? transaction.slow.before.find(job.name) : job;
  const later = transaction?.view.find(job.name) ?? job;
  if (!earlier || !ids.has(job.name)) return false;
  if (!isCommand(operation)) {
    // Whether a job that is not kept has gone yet is left open.
    if ([job, later].some((one) => one.state === 'deleted' && one.unkept)) return false;
    // So is whether it is scheduled or blocked, while the order of its key is.
    if (operation.do === 'retry' && model.statesOf(job).join() === 'scheduled,blocked')
      return false;
    return !(job.undoes && (operation.do === 'send' || operation.do === 'update'));
  }
  if (job.state !== 'running' || earlier.state !== 'running') return false;
  if (job.undoes) return !!job.undoes.reserved && /^(complete|fail|die)$/.test(operation.do);
  // How far a call gets once its job is cancelled is left open.
  if (job.isCancelled || later.isCancelled) return ENDINGS.some((one) => one === operation.do);
  return operation.do !== 'reserve' || !job.reserved;
}
