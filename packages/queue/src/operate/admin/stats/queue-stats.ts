/** A queue's current numbers. */
export interface QueueStats {
  queue: string;
  /** Jobs that are due and wait for a worker. */
  ready: number;
  /** Jobs that wait for their time, retries included. */
  scheduled: number;
  /** Jobs that wait for another job in their flow or ordering key. */
  blocked: number;
  running: number;
  dead: number;
  /** How long the oldest ready job has been due, or 0 if none is ready. */
  lagMs: number;
  /** Whether the whole queue is paused. In one group's stats, that group's own pause counts too. */
  paused: boolean;
  /** Whether a live process has a handler for the queue. */
  served: boolean;
  /** False if a count is above 20,000. That count is then an estimate; the others stay exact. */
  exact: boolean;
}
