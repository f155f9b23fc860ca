import { PgQueueError } from '../../../../common/src/index.js';

const MANY_DIGITS = /\d{16}/;
const STRING = /"[^"]*"/g;
const LONG_NUMBER = /(?<![\d.])-?\d{16,}(\.\d+)?(e[+-]?\d+)?/gi;

/** Parses JSON, and refuses a number whose whole part JavaScript would change. Quotes no values. */
export function parseJson(text: string, subject: string, advice = ''): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    const position = /at position (\d+)/.exec((error as Error).message)?.[1];
    const place = position ? ` at character ${Number(position) + 1}` : '';
    throw new PgQueueError('INVALID_PAYLOAD', `${subject} is not valid JSON${place}.${advice}`);
  }
  if (MANY_DIGITS.test(text) && changesNumber(text)) {
    throw new PgQueueError(
      'INVALID_PAYLOAD',
      `${subject} has a number with more digits than JavaScript keeps, so a handler would get ` +
        'another one. Put it in quotes.',
    );
  }
  return value;
}

function changesNumber(json: string): boolean {
  const numbers = json.replace(/\\./g, '').replace(STRING, '').match(LONG_NUMBER) ?? [];
  return numbers.some((number) => String(Number(number)) !== number.replace(/\.0+$/, ''));
}
