import { sqlFunction } from '../../../store/calls/sql-function.js';
import type { QueueStats } from './queue-stats.js';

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
