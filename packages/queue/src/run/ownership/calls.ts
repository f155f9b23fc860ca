import type { Declaration } from '../../model/declaration.js';
import { sqlFunction } from '../../store/calls/sql-function.js';

/** Replies with the process's id. */
export const registerProcess = sqlFunction('register_process').typed<
  number,
  { details: { host: string; pid: number }; declarations: readonly Declaration[] }
>();

export const redeclareQueues = sqlFunction('redeclare_queues').typed<
  void,
  { declarations: readonly Declaration[] }
>();

/** Replies with null if the lease is lost. */
export const renewLease = sqlFunction('renew_lease').typed<{
  /** The session holds the process's advisory lock. */
  locked: boolean;
  /** The last renewal was in time, so this process may judge the silence of others. */
  steady: boolean;
  /** The ids of its running jobs that were cancelled. */
  cancelled: string[];
  othersExpired: boolean;
  /** How many other processes share a declaration with this one, such as a queue's handler. */
  peers: number;
  /** How many older processes offer each queue, where any does. */
  ranks?: [queue: string, rank: number][] | null;
} | null>();

/** What became of the jobs that a process held. */
export interface Retired {
  taken: number;
  /** How many had no attempt left, and the first hundred of those. */
  deaths: number;
  dead: { id: string; queue: string; attempt: number; group: string | null }[] | null;
}

/** Replies with null while a claim of that process is still under way. */
export const retireProcess = sqlFunction('retire_process').typed<Retired | null>();

export const rescueExpired = sqlFunction('rescue_expired', { outlastsRoleTimeout: true }).typed<
  (Retired | null)[]
>();

export const releaseUnheardClaims = sqlFunction('release_unheard_claims').typed();

export const endStuckClaims = sqlFunction('end_stuck_claims').typed();
