import { AsyncLocalStorage } from 'node:async_hooks';
import type { Executor } from '@pg-queue/common';
import type { EngineHost } from '../../model/host.js';

/** The transaction of a `completeWith` or of a transactional step. */
export interface OwnTransaction {
  manager: unknown;
  sql?: Executor;
  /** The pool that it runs on, which tells its database from those of other modules. */
  pool: unknown;
  /** The app's ambient transaction around it, if any. */
  outerAmbient: unknown;
  hasCommitted: boolean;
}

/** The callback of a step or of `completeWith` that the running code is inside. */
export interface Scope {
  /** Set in a step, to its attempt. */
  attempt?: object;
  /** Set in a step, to the attempt at that step. */
  step?: object;
  transaction?: OwnTransaction;
  /** Set in a plain step. Its save outlives a rollback around it, so what it enqueues must too. */
  commitsApart?: boolean;
}

export const scopes = new AsyncLocalStorage<Scope>();

export const isInTransaction = (): boolean =>
  scopes.getStore()?.transaction?.hasCommitted === false;

/**
 * The manager for a call that names none, if it is made inside a transaction of ours. After a rollback
 * that is still given, so that a late call is refused and does not commit by itself.
 */
export function scopedManager(host: EngineHost): unknown {
  const { transaction, commitsApart } = scopes.getStore() ?? {};
  if (!transaction || commitsApart || transaction.hasCommitted || transaction.pool !== host.pool())
    return undefined;
  // A transaction that the app has begun inside ours is the nearer one.
  const { outerAmbient, manager } = transaction;
  return [undefined, outerAmbient].includes(host.ambientTransaction()) ? manager : undefined;
}
