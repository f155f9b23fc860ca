import type { IncomingMessage } from 'node:http';
import { PgQueueError, type PgQueueErrorCode, record } from '@pg-queue/common';
import type { Input } from '../api/reads.js';

/** A request that is turned down, with what to tell the viewer. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export const DENIED =
  'Access is denied. Sign in, or open the whole address that you were given, with its token.';

const STATUSES: Partial<Record<PgQueueErrorCode, number>> = {
  INVALID_NAME: 400,
  INVALID_OPTION: 400,
  INVALID_PAYLOAD: 400,
  JOB_NOT_FOUND: 404,
  INVALID_STATE: 409,
  BACKLOG_FULL: 409,
  PAYLOAD_TOO_LARGE: 413,
  DATABASE_UNAVAILABLE: 503,
  POOL_EXHAUSTED: 503,
  WAIT_TIMEOUT: 503,
  OUTCOME_UNKNOWN: 503,
  SCHEMA_MISMATCH: 503,
};

/** Undefined for an error that nobody expected, whose message may quote a redacted value. */
export function refusalFor(error: unknown): Refusal | undefined {
  if (error instanceof Refusal) return error;
  const status = error instanceof PgQueueError ? STATUSES[error.code] : undefined;
  return status ? new Refusal(status, (error as Error).message) : undefined;
}

/** A typed payload has indentation, which is not stored and so does not count against the limit. */
const SPACING_BYTES = 2 ** 20;

/** The page sends its input in a header, to keep it out of access logs. A script may use the query. */
export function inputOf(request: IncomingMessage, query: URLSearchParams): Input {
  const header = request.headers['x-pg-queue-input'];
  try {
    const json = typeof header === 'string' ? decodeURIComponent(header) : query.get('input');
    return record(JSON.parse(json ?? '{}'), 'input');
  } catch {
    throw new Refusal(400, 'The input must be a JSON object.');
  }
}

/** The text of a typed payload, or nothing. The app's own parser may have read it already. */
export async function bodyOf(
  request: IncomingMessage & { body?: unknown },
  maxPayloadBytes: number,
): Promise<string> {
  const { body, headers } = request;
  if (typeof body === 'string' || Buffer.isBuffer(body)) return body.toString();
  const tooLarge = (): Refusal =>
    new Refusal(413, `The payload is larger than the limit of ${maxPayloadBytes} bytes.`);
  const mostBytes = maxPayloadBytes + SPACING_BYTES;
  if (Number(headers['content-length']) > mostBytes) throw tooLarge();
  if (request.readableEnded) return '';

  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > mostBytes) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}
