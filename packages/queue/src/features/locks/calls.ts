import { sqlFunction } from '../../store/calls/sql-function.js';

/** A stored request. */
export type RequestState = [call: number, token: string, holds: boolean, key?: string];

/** Replies with null if the lease is lost. */
export const changeLocks = sqlFunction('change_locks').typed<{
  removed: string[];
  states: RequestState[];
} | null>();

/** Replies with null above READ COMMITTED. */
export const lockingTransaction = sqlFunction('locking_transaction').typed();
export const endedTransactions = sqlFunction('ended_transactions').typed<string[]>();

// These reply with JSON as text, in which no key can be mistaken for something that the codec has encoded.
export const ownLocks = sqlFunction('own_locks').typed<string>();
export const readLocks = sqlFunction('list_locks').typed<string>();
