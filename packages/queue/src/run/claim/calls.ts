import type { TextRow } from '@pg-queue/common';
import type { Kinds } from '../../model/handler.js';
import { sqlFunction } from '../../store/calls/sql-function.js';
import type { ClaimedJob } from '../ownership/attempt.js';
import type { Cursor, CursorState } from './cursors.js';

/** What claim-jobs.sql says besides the jobs. */
export interface ClaimReply {
  cursors: CursorState;
  /** Another claim would probably find more. */
  more: boolean;
  /** The batch stopped at the byte budget, or before a job that needs a free slot. */
  cut: boolean;
  /** When a job comes due, or a pause or rate limit ends. */
  nextInMs: number | null;
  suspects: boolean;
  /** For a claim of suspects, how likely they are to be what crashes; see lock_suspects. */
  doubt?: number | null;
  /** Another transaction holds the queue's lock, or that of a named rate limit. */
  blocked?: boolean | null;
  /** A concurrency limit applies, so finishing these jobs makes room for others. */
  limited?: boolean | null;
  /** The jobs were counted against a rate limit. */
  rated: boolean;
  /** The database's clock, in epoch microseconds. */
  now: number;
}

/**
 * The first row holds `[ClaimReply, ClaimedJob[]]` as JSON text, and each further one a job's id and its
 * large payload. A process that has lost its lease gets no rows.
 */
export const claimJobs = sqlFunction('claim_jobs_for', { outlastsRoleTimeout: true }).typed<
  TextRow[],
  { cursors: CursorState; kinds: Kinds['kinds'] | null; byKind: Kinds['byKind'] | null }
>();

/** What follows the offer's token in the text of a hand-over. The clock is in epoch microseconds. */
export type HandOver = [now: number, job: ClaimedJob, largePayload?: unknown];

export const offerSlots = sqlFunction('offer_slots').typed<
  number,
  { kinds: Kinds['kinds'] | null; byKind: Kinds['byKind'] | null }
>();

/** Replies with the queues that have waiting jobs, and the first ungrouped job of each priority. */
export const poll = sqlFunction('poll', { outlastsRoleTimeout: true }).typed<
  [queue: string, dueInMs: number, fronts: Record<string, Cursor> | null][],
  { queues: string[]; kinds: Record<string, Kinds['kinds']> }
>();
