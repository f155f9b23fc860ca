import type { StoredOptions } from '../model/enqueue-options.js';
import { sqlFunction, type SqlFunction } from '../store/calls/sql-function.js';

/** The reply of enqueue_many. */
export interface EnqueueReply {
  /** See id_json. */
  ids: (number | string)[];
  /** The positions, from 1, of the ids that are another job's. */
  duplicates?: number[];
  /** When the jobs were stored, in epoch microseconds. */
  from: number;
  /** Set if its one job was handed over: empty, or else what this process's own worker must be told. */
  handOver?: string;
}

/** One object for each payload, or null if all are plain jobs of one queue. */
export interface EnqueueJsonb {
  options: StoredOptions[] | null;
}

/** Replies with an `EnqueueReply` as JSON text. */
export const enqueueMany = sqlFunction('enqueue_many').typed<string, EnqueueJsonb>();

/** The same for one job. */
export const enqueueOne = sqlFunction('enqueue_one').typed<
  string,
  { options: StoredOptions | null }
>();

/** The same, or null if an open transaction holds one of the keys. */
export const enqueueKeyed = sqlFunction('enqueue_keyed').typed<string | null, EnqueueJsonb>();

/** A feature's function that calls enqueue_many, and stores more of its own beside the jobs. */
export type EnqueueFunction = SqlFunction<
  EnqueueJsonb & { payloads: string; sender: string | null },
  EnqueueReply
>;

export const handledQueues = sqlFunction('handled_queues').typed<string[]>();
