import { sqlFunction } from '../../store/calls/sql-function.js';
import type { Activity, History } from './history.js';

/** Takes a list of `Tally`. */
export const recordHistory = sqlFunction('record_history', { outlastsRoleTimeout: true }).typed();

export const readHistory = sqlFunction('read_history').typed<History>();

/** `completed` has only the spans that have a row, keyed by their position. */
export const readActivity =
  sqlFunction('read_activity').typed<
    (Omit<Activity, 'completed'> & { completed: Record<number, number> })[]
  >();
