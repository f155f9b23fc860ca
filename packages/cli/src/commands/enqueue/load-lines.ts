import { messageOf, PgQueueError } from '@pg-queue/common';
import type { JobLoader } from '@pg-queue/queue';
import { parsePayload } from '../../input.js';

/** What to make of the lines of a JSON Lines file. */
export interface Load {
  queue: string;
  /** For every job. */
  options: object | undefined;
  /** Each line is `{ payload, ...options }` rather than a payload. */
  withOptions: boolean;
  maxPayloadBytes: number;
}

/** Room on a line for a job's options. */
const OPTION_BYTES = 65_536;
const utf8 = new TextDecoder('utf-8', { fatal: true });

const invalid = (message: string): PgQueueError => new PgQueueError('INVALID_PAYLOAD', message);
const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null;

/** Gives a job to `loader` for each line that is not blank. An error names its line. */
export async function loadLines(
  stream: AsyncIterable<Buffer>,
  loader: JobLoader,
  { queue, options, withOptions, maxPayloadBytes }: Load,
): Promise<void> {
  const maxLineBytes = maxPayloadBytes + OPTION_BYTES;
  let number = 0;
  let jobs = 0;
  let value: unknown;

  const add = (line: Buffer): boolean => {
    if (line.length > maxLineBytes) {
      const message = `It is longer than the limit of ${maxPayloadBytes} bytes for a payload.`;
      throw new PgQueueError('PAYLOAD_TOO_LARGE', message);
    }
    const text = decode(line);
    if (text.trim() === '') return false;
    value = parsePayload(
      text,
      'It',
      ' Each line must be one whole JSON value, ending in LF or CRLF.',
    );
    jobs++;
    if (!withOptions) return loader.add(queue, value, options);
    if (isObject(value) && 'payload' in value) {
      return loader.add(queue, value.payload, { ...options, ...value });
    }
    throw invalid('With --with-options it must be an object such as {"payload": …}.');
  };

  for await (const lines of readLines(stream, maxLineBytes)) {
    for (const line of lines) {
      number++;
      let isFull: boolean;
      try {
        isFull = add(line);
      } catch (error) {
        if (!(error instanceof PgQueueError)) throw error;
        throw new PgQueueError(error.code, `Line ${number}: ${error.message}`);
      }
      if (isFull) await loader.flush();
    }
  }

  if (jobs === 1 && Array.isArray(value) && value.length > 1 && value.every(isObject)) {
    throw invalid(
      'The file is one JSON array, which could mean one job or many. For many, write one payload ' +
        `a line (jq -c '.[]' does). For one, write {"payload": […]} and add --with-options.`,
    );
  }
}

function decode(line: Buffer): string {
  try {
    return utf8.decode(line);
  } catch {
    throw invalid('It is not UTF-8 text. Save the file as UTF-8.');
  }
}

const NEWLINE = 0x0a;

/**
 * A stream's lines, as many at a time as have arrived. Unlike readline it keeps them as bytes, so
 * that bad text can be refused by its line, and stops at a line that is too long to be a job.
 */
async function* readLines(
  stream: AsyncIterable<Buffer>,
  maxLineBytes: number,
): AsyncGenerator<Buffer[]> {
  let pieces: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of stream) {
      const lines: Buffer[] = [];
      let start = 0;
      for (let end; (end = chunk.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
        const piece = chunk.subarray(start, end);
        lines.push(bytes > 0 ? Buffer.concat([...pieces, piece]) : piece);
        pieces = [];
        bytes = 0;
      }
      pieces.push(chunk.subarray(start));
      bytes += chunk.length - start;
      yield lines;
      // What there is of it is enough for the caller to refuse it.
      if (bytes > maxLineBytes) break;
    }
  } catch (error) {
    throw new PgQueueError('INVALID_OPTION', `Cannot read --file (${messageOf(error)}).`);
  }
  yield [Buffer.concat(pieces)];
}
