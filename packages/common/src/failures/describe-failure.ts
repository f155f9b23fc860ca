import { LogEntry, type LogFields } from '../logger.js';
import { errorChain, type ErrorPart, headlineOf } from './error-chain.js';
import { maskCredentials, maskPayload } from './payload-mask.js';

const WITHHELD = '[not logged, as the payload is too large to mask]';

/** What may leave the process of a value that a user's code threw. */
export interface MaskedError {
  name: string;
  code?: string;
  message: string;
  /** The name, code and message of the error and of its causes, on one line. */
  summary: string;
  stack?: string;
}

/** Describes `thrown` without credentials or the values of `payload`. It never throws. */
export function maskError(thrown: unknown, payload?: unknown): MaskedError {
  const chain = errorChain(thrown);
  const texts = chain.flatMap(({ name, code = '', message }) => [name, code, message]);
  const shown = maskPayload(texts.map(maskCredentials), payload);
  const parts = chain.map((part, index): ErrorPart => {
    const [name = part.name, code = part.code, message = WITHHELD] = shown?.slice(index * 3) ?? [];
    return {
      name: oneLine(name),
      code: code ? oneLine(code) : undefined,
      message: oneLine(message),
      frames: part.frames,
    };
  });
  const { name, code, message } = parts[0]!;
  const summary = parts.map(headlineOf).join('; caused by ');
  return { name, code, message, summary, stack: stackOf(parts) };
}

/** The stacks of an error and of its causes, unless that would only repeat the message. */
export function stackOf(parts: readonly ErrorPart[]): string | undefined {
  if (parts.length === 1 && !parts[0]?.frames) return undefined;
  return parts
    .map(({ name, message, frames }) => `${name}: ${message}${frames ? `\n${frames}` : ''}`)
    .join('\nCaused by: ');
}

/**
 * The log entry for a value that a user's code threw: `what`, then the masked error and its stack.
 * `payload` is whatever the code was given. For several payloads, pass a list.
 */
export function describeFailure(
  what: string,
  thrown: unknown,
  { payload, fields }: { payload?: unknown; fields?: LogFields } = {},
): LogEntry {
  const { name, code, summary, stack } = maskError(thrown, payload);
  return new LogEntry(`${what}: ${summary}`, { ...fields, errorType: code ?? name }, stack);
}

/** A line break or a terminal's escape in a message could pass for another log entry. */
function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}]+\s*/gu, ' ').trim();
}
