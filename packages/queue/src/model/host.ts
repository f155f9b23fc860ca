import type { Pool } from 'pg';
import type { CallerTransaction, Executor, Logger } from '@pg-queue/common';
import type { ListenerConnectionOptions } from '@pg-queue/notifier';

/**
 * Sends a transaction's last statement, given the value of its work. The commit may be sent with that
 * statement, so only the statement's own failure prevents it.
 */
export type Finish<T> = (value: T, sql: Executor) => Promise<void>;

/** Runs `work` with `manager`, or with none, as the ambient transaction. What it starts keeps that `until` resolves. */
export type AsAmbient = <T>(
  manager: unknown,
  work: () => T | Promise<T>,
  until?: Promise<void>,
) => Promise<T>;

/** What the engine needs from the framework and the ORM around it. */
export interface EngineHost {
  logger: Logger;
  /** The app's pool on the primary, while it is connected. */
  pool(): Pool | undefined;
  /** How to open the one connection of our own, and whether to listen on it. */
  listener: Pick<ListenerConnectionOptions, 'config' | 'listen'>;
  /** Runs `work` so that its reads go to the primary, where there are replicas. */
  readFromPrimary?: <T>(work: () => T) => T;
  /** The transaction of a manager, or with none the ambient one. Throws for a manager in none. */
  transactionOf(manager: unknown): CallerTransaction | undefined;
  /** Stands for the app's ambient transaction, if one is open. */
  ambientTransaction(): unknown;
  /** Set if the app's ambient transactions can take one of ours. */
  asAmbient?: AsAmbient;
  /** That of new transactions, if the ORM sets one. */
  isolationLevel?: string;
  /** Runs `work` in a new transaction after `setUp`, giving it the ORM's manager and plain access. */
  transact<T>(
    setUp: string,
    work: (manager: unknown, sql: Executor) => Promise<T>,
    finish?: Finish<T>,
  ): Promise<T>;
}
