import type { EntityManager, ObjectLiteral, QueryRunner, Repository } from 'typeorm';
import type {
  Batch as EngineBatch,
  Job as EngineJob,
  JobOptions,
  MessageOptions,
} from '@pg-queue/queue';

/** One attempt at a job, as its handler sees it. */
export type Job<Payload = unknown> = EngineJob<Payload, EntityManager>;

/**
 * What `emitDecoratorMetadata` records for a `Job` parameter. With it, a plain `import { Job }`
 * works under `isolatedModules` and SWC.
 */
export const Job: unknown = Object;

/** The second argument of a batch handler. */
export type Batch = EngineBatch<EntityManager>;

/** As for `Job`, this lets a plain `import { Batch }` work. */
export const Batch: unknown = Object;

/** Names the transaction that a call joins. */
export interface TransactionOptions {
  /** The transaction's `EntityManager`, or its `Repository` or `QueryRunner`. */
  manager?: EntityManager | QueryRunner | Pick<Repository<ObjectLiteral>, 'manager'>;
}

/** The options of `QueueService.enqueue`. */
export interface EnqueueOptions extends JobOptions, TransactionOptions {}

/** The options of `QueueService.sendTo`. */
export interface SendOptions extends MessageOptions, TransactionOptions {}
