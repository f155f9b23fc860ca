import {
  lastOptions,
  parseOptions,
  PgQueueError,
  record,
  refuseExtra,
  shape,
  text,
  unchecked,
} from '@pg-queue/common';
import {
  listLocks,
  type LockListOptions,
  type LockRecord,
} from '../../features/locks/list-locks.js';
import { listSubscriptions, removeSubscription } from '../../features/topics/calls.js';
import type { TopicSubscription } from '../../features/topics/subscription.js';
import { topicPattern, type TopicRef } from '../../features/topics/topic-definition.js';
import { DEFAULT_MAX_PAYLOAD_BYTES } from '../../model/engine-options.js';
import { type JobRef, parseJobRef } from '../../model/job-ref.js';
import { JOB_STATES } from '../../model/job.js';
import { queueName, type QueueRef } from '../../model/queue-definition.js';
import type { Core } from '../../run/feature.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { findJobId } from '../../store/job/find-job.js';
import { withDates } from '../../store/time/with-dates.js';
import { setDeathListener } from './actions/calls.js';
import {
  BULK_RULES,
  type BulkOptions,
  checkChanges,
  JobActions,
  type JobChanges,
  type OneChange,
} from './actions/job-actions.js';
import { awaitClaims, getPolicy, type PolicyChange, setPolicy } from './policy/calls.js';
import {
  GROUP_RULES,
  type GroupOption,
  type LimitOverrides,
  limitOverrides,
  PAUSE_RULES,
  type PauseOptions,
  type QueuePolicy,
  RESET_RULES,
  type ResetOptions,
} from './policy/queue-policy.js';
import { getJob, type JobPage, pageOfJobs } from './search/calls.js';
import {
  FILTER_RULES,
  type JobFilter,
  LIST_RULES,
  type ListOptions,
  MATCH_RULES,
  parseFilters,
  refuseUndefinedFilters,
  UNFINISHED,
} from './search/job-filter.js';
import { type JobDetails, jobDetails } from './search/job-record.js';
import { type QueueStats, readGroupStats, readKindStats, readStats } from './stats/calls.js';

/** Options of `redrive`. */
export type RedriveOptions = Omit<JobFilter, 'queue' | 'state'> & BulkOptions;

/** A bulk action needs a `tag`, or else these. */
type Selection<Key extends keyof JobFilter> = JobFilter &
  BulkOptions &
  (Required<Pick<JobFilter, Key>> | { tag: string });

/** Options of a call that changes one job. */
export interface ChangeOptions {
  /** Names the transaction that the call joins, as for `enqueue`. */
  manager?: unknown;
  /** The job's `stamp` when it was read. If it has changed since, the call is refused. */
  stamp?: string;
}

const STATS_RULES = { group: MATCH_RULES.group, kind: MATCH_RULES.kind };
const CHANGE_RULES = { manager: unchecked, stamp: text(20) };
const SELECTION_RULES = { ...FILTER_RULES, ...BULK_RULES };

function selectionOf(
  options: unknown,
  call: string,
  required: readonly ('queue' | 'state')[],
): JobFilter & BulkOptions {
  const hasTag = 'tag' in record(options, call);
  const selection = shape(SELECTION_RULES, hasTag ? [] : required)(options, call);
  refuseUndefinedFilters(options as JobFilter, call);
  return selection;
}

/** Looks into queues and mends them. It needs only the database, so it works in any process. */
export class QueueAdmin {
  private readonly actions: JobActions;

  /** @internal Inject it instead of making one. Without an app's `enqueuer`, no call joins a transaction. */
  constructor(
    private readonly database: QueueDatabase,
    private readonly core?: Partial<Pick<Core, 'enqueuer'>> & {
      settings: Pick<Core['settings'], 'maxPayloadBytes'>;
    },
  ) {
    this.actions = new JobActions(database);
  }

  /** A queue's current counts and lag, or the share of one group or kind. A queue that was never used has zeros. */
  async stats(
    queue: QueueRef,
    ...rest: [options?: Pick<JobFilter, 'group' | 'kind'>]
  ): Promise<QueueStats> {
    const options = lastOptions(rest, 'stats', 'a queue and options');
    const { group = null, kind } = parseFilters(options, STATS_RULES, 'stats');
    const name = queueName(queue);
    if (kind !== undefined) return this.database.call(readKindStats, { queue: name, kind, group });
    if (group !== null) return this.database.call(readGroupStats, { queue: name, group });
    return (await this.database.call(readStats, { queue: name }))[0]!;
  }

  /** The stats of every queue that has had a handler, has rules, or holds unfinished or dead jobs. */
  async queues(...extra: []): Promise<QueueStats[]> {
    refuseExtra(extra, 'queues', 'none');
    return this.database.call(readStats, { queue: null });
  }

  /** The locks that are held, in the order of their keys, each with its holder and waiters. */
  async locks(options?: LockListOptions, ...extra: []): Promise<LockRecord[]> {
    refuseExtra(extra, 'locks', 'one object of options');
    return listLocks(this.database, options);
  }

  /** A job in any state, or null if there is none or it is no longer kept. */
  async getJob(job: JobRef, ...extra: []): Promise<JobDetails | null> {
    refuseExtra(extra, 'getJob', 'only an id or a key');
    const id = await findJobId(this.database, await this.withGroup(job));
    return id === null ? null : jobDetails(await this.database.call(getJob, { id }));
  }

  /** One page of the jobs that match. Follow `cursor` until it is null, even past an empty page. */
  async listJobs(options?: ListOptions, ...extra: []): Promise<JobPage> {
    refuseExtra(extra, 'listJobs', 'one object of options');
    const { state, limit, cursor, ...filter } = parseOptions(options, LIST_RULES, 'listJobs');
    refuseUndefinedFilters(options, 'listJobs', ['group', 'tag', 'parent']);
    const states = state ? [state] : JOB_STATES;
    return pageOfJobs(this.database, { ...filter, states }, cursor, limit);
  }

  /**
   * Changes a job that waits, or the payload or priority of a dead or cancelled one before its retry.
   * Resolves to whether there was one, and rejects with `INVALID_STATE` if it runs or has completed.
   */
  async update(
    job: JobRef,
    changes: JobChanges & ChangeOptions,
    options?: ChangeOptions,
    ...extra: []
  ): Promise<boolean> {
    refuseExtra(extra, 'update', 'a job, changes and options');
    const named = await this.withGroup(job);
    const { manager, stamp, ...rest } = record(changes, 'The changes of update');
    const change = this.changeFor({ manager, stamp, ...record(options ?? {}, 'update') }, 'update');
    const maxBytes = this.core?.settings.maxPayloadBytes ?? DEFAULT_MAX_PAYLOAD_BYTES;
    return this.actions.update(named, await checkChanges(job, rest, maxBytes), change);
  }

  /**
   * Gives a dead or cancelled job fresh attempts, or runs a scheduled one now. Resolves to whether
   * that changed anything, and rejects with `INVALID_STATE` for a job that cannot run again.
   */
  retry(job: JobRef, ...rest: [options?: ChangeOptions]): Promise<boolean> {
    return this.changeOne('retry', job, rest);
  }

  /**
   * Cancels a waiting, running or dead job, and the jobs after it in its flow. A running job's
   * signal aborts. Resolves to whether that changed anything.
   */
  cancel(job: JobRef, ...rest: [options?: ChangeOptions]): Promise<boolean> {
    return this.changeOne('cancel', job, rest);
  }

  /**
   * Deletes a job, and cancels the jobs after it in its flow. Resolves to whether there was one,
   * and rejects with `INVALID_STATE` while it runs.
   */
  delete(job: JobRef, ...rest: [options?: ChangeOptions]): Promise<boolean> {
    return this.changeOne('delete', job, rest);
  }

  /** Retries a queue's dead jobs, each once, and resolves to how many. */
  redrive(queue: QueueRef, options?: RedriveOptions, ...extra: []): Promise<number>;
  /** The same for the dead jobs with a tag, in any queue. */
  redrive(options: RedriveOptions & { tag: string }): Promise<number>;
  async redrive(
    first: QueueRef | RedriveOptions,
    second?: RedriveOptions,
    ...extra: []
  ): Promise<number> {
    const isByTag =
      typeof first === 'object' && first !== null && 'tag' in first && second === undefined;
    const [queue, options] = isByTag ? [undefined, first] : [queueName(first), second];
    refuseExtra(extra, 'redrive', 'a queue and options');
    const filter = parseFilters(options, { ...MATCH_RULES, ...BULK_RULES }, 'redrive');
    return (await this.actions.many('retry', ['dead'], { ...filter, queue })).changed;
  }

  /** Cancels the jobs that match, and resolves to how many. Dead jobs need `state: 'dead'`. */
  async cancelMany(options: Selection<'queue'>, ...extra: []): Promise<number> {
    refuseExtra(extra, 'cancelMany', 'one object of options');
    const { state, ...filter } = selectionOf(options, 'cancelMany', ['queue']);
    return (await this.actions.many('cancel', state ? [state] : UNFINISHED, filter)).changed;
  }

  /**
   * Deletes the jobs that match and are not running, and resolves to how many. With a `tag` and no
   * `state` it takes running jobs too: they are cancelled, and go when their handlers end.
   */
  async deleteMany(options: Selection<'queue' | 'state'>, ...extra: []): Promise<number> {
    refuseExtra(extra, 'deleteMany', 'one object of options');
    const { state, ...filter } = selectionOf(options, 'deleteMany', ['queue', 'state']);
    const states = state ? [state] : JOB_STATES;
    return (await this.actions.many(state ? 'delete' : 'erase', states, filter)).changed;
  }

  /**
   * Makes no more jobs for an `@OnJobDead` method that has left the code, given its queue, such as
   * `dead:email`. Resolves to whether there was one.
   */
  async removeOnJobDead(queue: QueueRef, ...extra: []): Promise<boolean> {
    refuseExtra(extra, 'removeOnJobDead', 'only a queue');
    return this.database.call(setDeathListener, { queue: queueName(queue), deathsOf: null });
  }

  /**
   * Once this resolves, no process takes another job of the queue or group. Running jobs go on.
   * A pause that lasts longer than this one stands: only `resume` ends it early.
   */
  async pause(queue: QueueRef, options?: PauseOptions, ...extra: []): Promise<void> {
    refuseExtra(extra, 'pause', 'a queue and options');
    const { for: pauseMs = null, ...scope } = parseFilters(options, PAUSE_RULES, 'pause');
    await this.setPolicy(queue, scope, { pauseMs });
  }

  /** Ends a pause. A queue's pause and those of its groups are separate. */
  async resume(queue: QueueRef, options?: GroupOption, ...extra: []): Promise<void> {
    refuseExtra(extra, 'resume', 'a queue and options');
    await this.setPolicy(queue, parseFilters(options, GROUP_RULES, 'resume'), { pauseMs: 0 });
  }

  /** Overrides the handler's limits on all processes. `null` lifts one; those left out stay. */
  async setLimits(
    queue: QueueRef,
    limits: LimitOverrides,
    options?: GroupOption,
    ...extra: []
  ): Promise<void> {
    refuseExtra(extra, 'setLimits', 'a queue, limits and options');
    const scope = parseFilters(options, GROUP_RULES, 'setLimits');
    await this.setPolicy(queue, scope, { limits: limitOverrides(limits, scope.group) });
  }

  /** Forgets what `setLimits` set, so that a queue has its handler's limits, or a group its queue's. */
  async resetLimits(queue: QueueRef, options?: ResetOptions, ...extra: []): Promise<void> {
    refuseExtra(extra, 'resetLimits', 'a queue and options');
    const { limit, ...scope } = parseFilters(options, RESET_RULES, 'resetLimits');
    await this.setPolicy(queue, scope, limit ? { forget: limit } : { limits: null });
  }

  /** A queue's pauses and limits. With `group`, no other group is listed. */
  async getPolicy(queue: QueueRef, ...rest: [options?: { group?: string }]): Promise<QueuePolicy> {
    const options = lastOptions(rest, 'getPolicy', 'a queue and options');
    const { group = null } = parseOptions(options, { group: GROUP_RULES.group }, 'getPolicy');
    const policy = await this.database.call(getPolicy, { queue: queueName(queue), group });
    for (const group of policy.groups) withDates(group, 'pausedUntil');
    return withDates(policy, 'pausedUntil');
  }

  /** The subscriptions in force, of all services on the schema, by topic and queue. */
  async listSubscriptions(...extra: []): Promise<TopicSubscription[]> {
    refuseExtra(extra, 'listSubscriptions', 'none');
    const subscriptions = await this.database.call(listSubscriptions, {});
    return subscriptions.map((subscription) => withDates(subscription, 'createdAt'));
  }

  /**
   * Ends a subscription, and resolves to whether there was one. Its jobs stay. Rejects with
   * `INVALID_STATE` while a live process declares it.
   */
  async removeSubscription(queue: QueueRef, topic: TopicRef, ...extra: []): Promise<boolean> {
    refuseExtra(extra, 'removeSubscription', 'a queue and a topic');
    const named = { queue: queueName(queue), pattern: topicPattern(topic) };
    const removed = await this.database.call(removeSubscription, named);
    if (removed !== null) return removed;
    throw new PgQueueError(
      'INVALID_STATE',
      `The subscription of "${named.queue}" to "${named.pattern}" comes from a @JobSubscription of a running process. Take it out of the code, or stop that process first.`,
    );
  }

  private async withGroup(job: JobRef): Promise<JobRef> {
    parseJobRef(job);
    return (await this.core?.enqueuer?.withGroup(job)) ?? job;
  }

  private async changeOne(
    action: 'retry' | 'cancel' | 'delete',
    job: JobRef,
    rest: [options?: ChangeOptions],
  ): Promise<boolean> {
    const options = lastOptions(rest, action, 'a job and options');
    return this.actions.one(action, await this.withGroup(job), this.changeFor(options, action));
  }

  private changeFor(options: object | undefined, call: string): OneChange {
    const { manager, stamp } = parseOptions(options, CHANGE_RULES, call);
    return { stamp, via: this.core?.enqueuer?.transactionFor({ manager }, call) };
  }

  private async setPolicy(
    ref: QueueRef,
    { group = '', stamp }: GroupOption,
    change: PolicyChange,
  ): Promise<void> {
    const queue = queueName(ref);
    if (!(await this.database.call(setPolicy, { queue, group, change, stamp }))) {
      throw new PgQueueError(
        'INVALID_STATE',
        `The pause or the limits of "${queue}" have changed since they were read. Look at them again.`,
      );
    }
    await this.database.call(awaitClaims, {});
  }
}
