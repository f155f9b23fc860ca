import type {
  Batch as EngineBatch,
  Job as EngineJob,
  JobOptions,
  MessageOptions,
} from '@pg-queue/queue';
import type { Transaction } from '../layers/transaction-type.js';

/** One attempt at a job, as its handler sees it. */
export type Job<Payload = unknown, Tx = Transaction> = EngineJob<Payload, Tx>;

/**
 * What `emitDecoratorMetadata` records for a `Job` parameter. With it, a plain `import { Job }`
 * works under `isolatedModules` and SWC.
 */
export const Job: unknown = Object;

/** The second argument of a batch handler. */
export type Batch<Tx = Transaction> = EngineBatch<Tx>;

/** As for `Job`, this lets a plain `import { Batch }` work. */
export const Batch: unknown = Object;

/** Names the transaction that a call joins. */
export interface TransactionOptions {
  /** The data layer's transaction. With TypeORM, its `EntityManager`, `Repository` or `QueryRunner`. */
  manager?: object;
}

/** The options of `QueueService.enqueue`. */
export interface EnqueueOptions extends JobOptions, TransactionOptions {}

/** The options of `QueueService.sendTo`. */
export interface SendOptions extends MessageOptions, TransactionOptions {}
