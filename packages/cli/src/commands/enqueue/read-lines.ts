import { messageOf, PgQueueError } from '@pg-queue/common';

const NEWLINE = 0x0a;

/**
 * A stream's lines, as many at a time as have arrived. Unlike readline it keeps them as bytes, so
 * that bad text can be refused by its line, and stops at a line that is too long to be a job.
 */
export async function* readLines(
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
