import { MAX_TIMER_MS, NO_ACTIVE_TRANSACTION } from '@pg-queue/common';
import type { DataLayer } from '../layers/data-layer.js';

/** What we use of a Prisma transaction. Each app generates its own client, with its own types. */
export interface PrismaTransaction {
  $queryRawUnsafe(sql: string, ...values: unknown[]): PromiseLike<unknown>;
}

/** Prisma's options for the transactions of `completeWith` and of steps. */
export interface PrismaLayerOptions {
  /** Default: none, as the job has its own `timeout`. Prisma's would be 5 s. */
  timeout?: number;
  /** The longest wait for a connection. Default: a minute. Prisma's would be 2 s. */
  maxWait?: number;
  isolationLevel?: 'ReadUncommitted' | 'ReadCommitted' | 'RepeatableRead' | 'Serializable';
}

/** What we use of a Prisma client, which may be extended. */
export interface PrismaClientLike {
  $transaction<T>(
    work: (tx: PrismaTransaction) => Promise<T>,
    options?: PrismaLayerOptions,
  ): Promise<T>;
}

/** The `dataLayer` for Prisma 7, on `@prisma/adapter-pg`. */
export function prismaLayer(
  prisma: PrismaClientLike,
  { timeout = MAX_TIMER_MS, maxWait = 60_000, ...options }: PrismaLayerOptions = {},
): DataLayer<PrismaTransaction> {
  return {
    name: 'Prisma',
    client: prisma,
    hasBuilders: true,
    accepts: (value) => typeof (value as PrismaTransaction).$queryRawUnsafe === 'function',
    transaction: (work) => prisma.$transaction(work, { timeout, maxWait, ...options }),
    query: async (tx, sql, values) => (await tx.$queryRawUnsafe(sql, ...values)) as unknown[],
    driverError,
  };
}

/** An error of Prisma's, or of its driver adapter, which a failed commit throws as it is. */
interface PrismaError {
  code?: string;
  meta?: { driverAdapterError?: PrismaError };
  cause?: { originalCode?: string; originalMessage?: string; severity?: string; detail?: string };
}

/** The transaction has committed, rolled back or timed out, and Prisma sent nothing. */
const TRANSACTION_CLOSED = 'P2028';

function driverError(error: unknown): unknown {
  const { code, meta, cause } = Object(error) as PrismaError;
  if (code === TRANSACTION_CLOSED) {
    return { severity: 'ERROR', code: NO_ACTIVE_TRANSACTION, message: 'the transaction has ended' };
  }
  const found = meta?.driverAdapterError?.cause ?? cause;
  if (!found?.originalCode) return undefined;
  const { originalCode, originalMessage, severity = 'ERROR', detail } = found;
  return { severity, code: originalCode, message: originalMessage, detail };
}
