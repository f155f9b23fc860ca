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
  /** How long the oldest due job has waited, for a worker or behind its ordering key. 0 if none does. */
  lagMs: number;
  /** Whether the whole queue is paused. In one group's stats, that group's own pause counts too. */
  paused: boolean;
  /** Whether a live process has a handler for the queue. */
  served: boolean;
  /** False if a count is above 20,000. That count is then an estimate; the others stay exact. */
  exact: boolean;
}

import { sqlFunction } from '../../../store/calls/sql-function.js';

/** With a null `queue`, it replies with the stats of all. */
export const readStats = sqlFunction('read_stats', { outlastsRoleTimeout: true }).typed<
  QueueStats[]
>();

export const readGroupStats = sqlFunction('read_group_stats', {
  outlastsRoleTimeout: true,
}).typed<QueueStats>();

export const readKindStats = sqlFunction('read_kind_stats', {
  outlastsRoleTimeout: true,
}).typed<QueueStats>();
