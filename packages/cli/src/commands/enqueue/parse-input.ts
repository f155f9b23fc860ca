import { parseJson, PgQueueError } from '@pg-queue/common';
import { roundedNumbers } from '@pg-queue/queue';

/** Parses JSON as a handler would get it. An error gives the place, and quotes no values. */
export function parseInput(text: string, subject: string, advice = ''): unknown {
  try {
    return parseJson(text);
  } catch {
    throw new PgQueueError(
      'INVALID_PAYLOAD',
      `${subject} is not valid JSON${placeIn(text)}.${advice}`,
    );
  }
}

/** A payload that someone has typed is stored with the same digits, or refused. */
export function parsePayload(text: string): unknown {
  const payload = parseInput(text, 'The payload');
  if (roundedNumbers(text).every((number) => typeof parseJson(number) === 'string')) return payload;
  throw new PgQueueError(
    'INVALID_PAYLOAD',
    'A number in the payload would lose digits. Put it in quotes.',
  );
}

/** `parseJson` puts long numbers in quotes first, so its own error may point too far. */
function placeIn(text: string): string {
  try {
    JSON.parse(text);
  } catch (error) {
    const position = /at position (\d+)/.exec((error as Error).message)?.[1];
    if (position) return ` at character ${Number(position) + 1}`;
  }
  return '';
}
