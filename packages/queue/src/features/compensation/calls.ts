import { sqlFunction } from '../../store/calls/sql-function.js';

/** Replies with the names of steps, last first. */
export const pendingCompensations = sqlFunction('pending_compensations').typed<string[]>();

export const markCompensated = sqlFunction('mark_compensated').typed<boolean>();
