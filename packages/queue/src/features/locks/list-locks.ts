import { integer, parseOptions } from '@pg-queue/common';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { readLocks } from './calls.js';
import { LOCK_KEY } from './locks.js';

/** A call of `Locks.run` that holds a lock or waits for it. */
export interface LockRequest {
  token: string;
  processId: number;
  host: string;
  pid: number;
  /** When it began to hold, or to wait. */
  since: Date;
}

/** A lock that is held. */
export interface LockRecord {
  key: string;
  holder: LockRequest;
  /** The first 20, in their order. */
  waiters: LockRequest[];
  /** How many wait in all. */
  waiting: number;
}

/** The options of `QueueAdmin.locks`. */
export interface LockListOptions {
  /** Only the keys that begin with this. */
  prefix?: string;
  /** 100 by default, and at most 1,000. */
  limit?: number;
}

const RULES = { prefix: LOCK_KEY, limit: integer(1, 1000) };

/** In the order of their keys. */
export async function listLocks(
  database: QueueDatabase,
  options?: LockListOptions,
): Promise<LockRecord[]> {
  const { prefix = '', limit = 100 } = parseOptions(options, RULES, 'locks');
  const json = await database.call(readLocks, { prefix, limit });
  const locks = JSON.parse(json) as { key: string; waiting: number; requests: LockRequest[] }[];
  return locks.map(({ key, waiting, requests }) => {
    const [holder, ...waiters] = requests.map((one) => ({ ...one, since: new Date(one.since) }));
    return { key, holder: holder!, waiters, waiting };
  });
}
