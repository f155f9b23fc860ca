import {
  Batcher,
  hasSqlState,
  messageOf,
  UNTRANSLATABLE_CHARACTER,
  PgQueueError,
  rejectAll,
  sendInHalves,
  type Executor,
} from '@pg-queue/common';
import { toPieces } from '../channels/pieces.js';
import { sendEach, sendTogether, type WireNotification } from './send-notifications.js';

interface Call {
  notifications: WireNotification[];
  weight: number;
  resolve(): void;
  reject(error: unknown): void;
}

// Weights are characters, plus roughly what a waiting call costs in memory.
const CALL_WEIGHT = 200;
const MAX_BATCH_WEIGHT = 512 * 1024;
const MAX_BACKLOG_WEIGHT = 64 * 1024 * 1024;

/** Sends in the caller's transaction, or else in ordered batches that all callers share. */
export class BatchSender {
  private readonly batcher = new Batcher<Call>({
    send: (calls) =>
      sendInHalves(calls, {
        send: (some) => this.sendBatch(some),
        // A database that is not UTF-8 refuses a character before it runs any of the statement.
        blamesAnItem: (error) => hasSqlState(error, UNTRANSLATABLE_CHARACTER),
        fail: rejectAll,
      }),
    weigh: (call) => call.weight,
    maxWeight: MAX_BATCH_WEIGHT,
  });

  constructor(private readonly pool: Executor) {}

  send(channel: string, text: string, transaction?: Executor): Promise<void> {
    const notifications = toPieces(text).map((piece): WireNotification => [channel, piece]);
    if (transaction) return sendTogether(transaction, notifications).catch(refused);
    const weight = text.length + CALL_WEIGHT;
    return new Promise((resolve, reject) => {
      if (this.batcher.backlog + weight > MAX_BACKLOG_WEIGHT) {
        throw new PgQueueError(
          'BACKLOG_FULL',
          'Too many notifications are waiting for the database. Await notify() before sending more.',
        );
      }
      this.batcher.add({ notifications, weight, resolve, reject });
    });
  }

  /** Resolves when everything sent outside a transaction has been answered. */
  flush(): Promise<void> {
    return this.batcher.idle();
  }

  private async sendBatch(calls: Call[]): Promise<void> {
    await sendEach(
      this.pool,
      calls.flatMap((call) => call.notifications),
    );
    for (const call of calls) call.resolve();
  }
}

/** The caller's transaction gives the driver's own errors. */
function refused(error: unknown): never {
  if (error instanceof PgQueueError) throw error;
  const cause = { code: (error as { code?: unknown }).code };
  throw new PgQueueError('DATABASE_ERROR', `The notification was not sent: ${messageOf(error)}`, {
    cause,
  });
}
