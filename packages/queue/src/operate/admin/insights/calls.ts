import type { JobState } from '../../../model/job.js';
import { sqlFunction } from '../../../store/calls/sql-function.js';
import type { Search } from '../search/calls.js';
import type { QueueStats } from '../stats/calls.js';

/** A queue's stats, with what they do not say by themselves. */
export interface SurveyedStats extends QueueStats {
  /** Counts above this are estimates. It is 20,000, or 2,000 if time ran short. */
  exactUpTo: number;
  /** `blocked` comes from a sample, so it is an estimate whatever its size, even at zero. */
  isBlockedSampled: boolean;
  /** The lag without the waits behind ordering keys. */
  readyLagMs: number;
  /** That of its pause and limits. */
  stamp: string;
  /** How many of the running jobs belong to a process whose lease is over. */
  orphaned: number;
  /** How many jobs wait for code that fits their stored steps. */
  held: number;
  /** The ordering key behind which a due job has waited longest. */
  slowestLine: { orderingKey: string; group: string | null; lagMs: number; jobs: number } | null;
  /** The reason in a few words, if its due jobs are not starting. `whyBehind` adds it. */
  whyBehind: string | null;
}

/** A queue's dead jobs whose last errors have like messages, codes and causes. Times are epoch milliseconds. */
export interface DeadGroup {
  queue: string;
  /** Those of the newest job. */
  message: string | null;
  code: string | null;
  cause: string | null;
  /** Whether others' messages differ from it. */
  varies: boolean;
  /** It holds all of the queue's jobs whose errors are encoded, and its message says so. */
  encoded: boolean;
  count: number;
  /** The newest of the jobs, and the `at` of its last error. */
  sampleId: string;
  sampleAt: number;
  /** The one of the `known` jobs that belongs to this group. */
  like: string | null;
  firstAt: number;
  lastAt: number;
}

/** The 50 largest groups among the dead jobs that one call has read. */
export interface DeadGroups {
  groups: DeadGroup[];
  /** False if there are more groups among them. */
  complete: boolean;
  /** Where the next call goes on, or null after the oldest job. */
  next: { queue: string; id: string } | null;
}

/** One job of a flow. */
export interface FlowNode {
  id: string;
  name: string;
  queue: string;
  state: JobState;
  /** The ids of the jobs that it comes after. */
  after: string[];
}

/** A flow's jobs and their order. */
export interface FlowGraph {
  /** How many jobs the flow has, or 0 if it is no longer kept. */
  size: number;
  /** The unfinished jobs that wait for no other in the flow: the dead first, then those that have failed. */
  blockers: string[];
  /** At most 300: those, then the other unfinished ones, then the rest. */
  nodes: FlowNode[];
}

/** A process that holds a lease. */
export interface LiveProcess {
  id: number;
  host: string;
  pid: number;
  /** Epoch milliseconds. */
  startedAt: number;
  /** The time since it last renewed its lease, and how long that may be. */
  silentMs: number;
  leaseMs: number;
  /** The state of its listener connection at that renewal. */
  listener: string | null;
  /** The queues that it works. */
  queues: string[];
  running: number;
}

/** The matches that one call has counted. */
export interface MatchCount {
  /** `ordered` is how many of them have an ordering key. */
  owners: {
    queue: string;
    kind: string | null;
    group: string | null;
    count: number;
    ordered: number;
  }[];
  /** The ids of those whose end may concern others. */
  linked: string[];
  /** When they were counted. */
  asOf: string;
  /** The newest id that any job had. */
  lastId: string;
  cursor: string | null;
}

/** A decorator's schedule that does not fire, because no live process declares it. */
export interface RestingSchedule {
  name: string;
  queue: string;
  cron: string | null;
  every: number | null;
  timeZone: string;
  /** Epoch milliseconds. */
  lastRunAt: number | null;
  paused: boolean;
  stamp: string;
}

/** An `@OnJobDead` method, which gets jobs whether or not a `live` process has it. */
export interface DeathListener {
  queue: string;
  deathsOf: string;
  live: boolean;
}

/** A queue's ten groups with the most ready jobs, and the five that have waited longest. */
export interface BusiestGroups {
  groups: { group: string; ready: number; lagMs: number; paused: boolean; stamp: string }[];
  /** Whether the counts are estimates. */
  isSampled: boolean;
  /** False if there were too many groups to look at each, so that one may have waited longer. */
  hasEveryLag: boolean;
}

/** What keeps a queue that has a worker and no pause from starting more jobs. */
export interface Restraints {
  areWorkersSilent: boolean;
  /** The kinds among its first ready jobs that no live process takes. Null stands for jobs with none. */
  unservedKinds: (string | null)[];
  /** The pid of the session that has locked its first ready job. */
  lockedBy: number | null;
  /** Its limit on jobs at once, if it has reached that. */
  concurrency: number | null;
  isRateUsedUp: boolean;
  /** The groups that have ready jobs and are paused or at a limit, the most delayed first. */
  groups: { group: string; paused: boolean; lagMs: number }[];
}

export const surveyQueues = sqlFunction('survey_queues', { outlastsRoleTimeout: true }).typed<
  SurveyedStats[]
>();

export const groupDeadJobs = sqlFunction('group_dead_jobs').typed<DeadGroups>();

export const getFlow = sqlFunction('get_flow').typed<FlowGraph>();

/** Replies with the results by job id. */
export const listStepResults =
  sqlFunction('list_step_results').typed<Partial<Record<string, unknown[]>>>();

export const listProcesses = sqlFunction('list_processes').typed<LiveProcess[]>();

export const countMatches = sqlFunction('count_matches').typed<
  Omit<MatchCount, 'cursor'> & { next: object | null },
  Search
>();

export const listRestingSchedules =
  sqlFunction('list_resting_schedules').typed<(RestingSchedule & { cron: string })[]>();

/** Replies by queue. */
export const listRestraints = sqlFunction('list_restraints').typed<Record<string, Restraints>>();

export const obstacleTo = sqlFunction('obstacle_to').typed();

export const messageSchema = sqlFunction('message_schema').typed<{ result: unknown }>();

export const undoneBy = sqlFunction('undone_by').typed<string | null>();

export const listDeathListeners = sqlFunction('list_death_listeners').typed<DeathListener[]>();

export const busiestGroups = sqlFunction('busiest_groups').typed<BusiestGroups>();
