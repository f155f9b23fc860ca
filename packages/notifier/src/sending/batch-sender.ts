import {
  boundBacklog,
  type Executor,
  hasSqlState,
  messageOf,
  PgQueueError,
  SharedCalls,
  UNTRANSLATABLE_CHARACTER,
} from '@pg-queue/common';
import { toPieces } from '../channels/pieces.js';

// Weights are characters, plus roughly what a waiting call costs in memory.
const CALL_WEIGHT = 200;
const MAX_BATCH_WEIGHT = 512 * 1024;

/** Sends in the caller's transaction, or else in ordered batches that all callers share. */
export class BatchSender {
  private readonly calls = new SharedCalls<{ pieces: WireNotification[]; weight: number }, void>({
    send: (calls) =>
      sendEach(
        this.pool,
        calls.flatMap(({ pieces }) => pieces),
      ).then(() => []),
    // A database that is not UTF-8 refuses a character before it runs any of the statement.
    blamesAnItem: (error) => hasSqlState(error, UNTRANSLATABLE_CHARACTER),
    weigh: ({ weight }) => weight,
    maxWeight: MAX_BATCH_WEIGHT,
  });

  constructor(private readonly pool: Executor) {}

  async send(channel: string, text: string, transaction?: Executor): Promise<void> {
    const pieces = toPieces(text).map((piece): WireNotification => [channel, piece]);
    if (transaction) return sendTogether(transaction, pieces).catch(refused);
    const weight = text.length + CALL_WEIGHT;
    boundBacklog(this.calls.backlog + weight, 'calls of notify');
    await this.calls.call({ pieces, weight });
  }

  /** Resolves when everything sent outside a transaction has been answered. */
  flush(): Promise<void> {
    return this.calls.idle();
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

/** One notification as Postgres takes it. */
type WireNotification = readonly [channel: string, payload: string];

const NOTIFY_ALL = `
  SELECT count(pg_notify(item ->> 0, item ->> 1)) FROM json_array_elements($1::text::json) AS item`;

// A DO block is the only single statement that can commit several times, and it takes no
// parameters. Base64 has no character that could end the literal.
const notifyInTurns = (base64: string): string => `
  DO $$
  DECLARE
    turn json;
  BEGIN
    FOREACH turn IN ARRAY ARRAY(
      SELECT json_array_elements(convert_from(decode('${base64}', 'base64'), 'UTF8')::json)
    ) LOOP
      PERFORM pg_notify(item ->> 0, item ->> 1) FROM json_array_elements(turn) AS item;
      COMMIT;
    END LOOP;
  END $$`;

/** Sends the notifications in order, in one transaction. Postgres merges equal ones. */
export async function sendTogether(to: Executor, all: readonly WireNotification[]): Promise<void> {
  await to.query(NOTIFY_ALL, [JSON.stringify(all)]);
}

/** Sends in order and in one round trip, with a commit before each repeat so that none is merged. */
async function sendEach(pool: Executor, all: readonly WireNotification[]): Promise<void> {
  let turn: WireNotification[] = [];
  const turns = [turn];
  const seen = new Set<string>();
  for (const notification of all) {
    const key = `${notification[0]}\0${notification[1]}`;
    if (seen.has(key)) {
      turns.push((turn = []));
      seen.clear();
    }
    seen.add(key);
    turn.push(notification);
  }
  if (turns.length === 1) return sendTogether(pool, all);
  await pool.query(notifyInTurns(Buffer.from(JSON.stringify(turns)).toString('base64')));
}
