import type { JobState } from '../../../model/job.js';

/** A queue's dead jobs whose last errors match as `similarError` does. Times are epoch milliseconds. */
export interface DeadGroup {
  queue: string;
  /** That of the newest job. */
  message: string | null;
  /** Whether others differ from it. */
  varies: boolean;
  count: number;
  /** The newest of the jobs, and the `at` of its last error. */
  sampleId: string;
  sampleAt: number;
  firstAt: number;
  lastAt: number;
}

/** The 50 largest groups of dead jobs. */
export interface DeadGroups {
  groups: DeadGroup[];
  /** False if there are more groups, or if only the newest jobs were counted. */
  complete: boolean;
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
  /** The first 300. */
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
