import type { IncomingMessage } from 'node:http';
import { record } from '@pg-queue/common';
import type { Input } from '../api/reads.js';
import { Refusal } from './refusal.js';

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
