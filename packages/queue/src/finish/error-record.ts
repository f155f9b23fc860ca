import { messageOf, storable } from '../../../common/src/index.js';

/** A thrown value as it is stored with its job. */
export interface ErrorRecord {
  name: string;
  message: string;
  code?: string;
  stack?: string;
}

const LONGEST_MESSAGE = 2000;
const LONGEST_STACK = 8000;
const MOST_CAUSES = 3;

const clip = (text: string, length: number): string =>
  storable(text.length > length ? `${text.slice(0, length)}…` : text);

/** Describes anything that can be thrown, in bounded text that Postgres accepts. */
export function errorRecord(thrown: unknown): ErrorRecord {
  try {
    if (typeof thrown !== 'object' || thrown === null) {
      const message = typeof thrown === 'string' ? thrown : `The handler threw ${String(thrown)}.`;
      return { name: 'Error', message: clip(message, LONGEST_MESSAGE) };
    }
    const { name, code } = thrown as Record<string, unknown>;
    return {
      name: typeof name === 'string' ? clip(name, 100) : 'Error',
      message: clip(messageOf(thrown), LONGEST_MESSAGE),
      code: typeof code === 'string' ? clip(code, 100) : undefined,
      stack: clip(stacksOf(thrown).join('\nCaused by: '), LONGEST_STACK) || undefined,
    };
  } catch {
    return { name: 'Error', message: 'The handler threw a value that cannot be read.' };
  }
}

function stacksOf(error: unknown, depth = 0): string[] {
  const { stack, cause } = (error ?? {}) as Record<string, unknown>;
  if (typeof stack !== 'string' || depth > MOST_CAUSES) return [];
  return [clip(stack, LONGEST_STACK), ...stacksOf(cause, depth + 1)];
}
