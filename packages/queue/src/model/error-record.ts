import { clip, errorChain, headlineOf, stackOf, storable } from '@pg-queue/common';
import { isEncoded } from './codec.js';

/** A thrown value as it is stored with its job. */
export interface ErrorRecord {
  name: string;
  /** For an object that has no message, its fields. */
  message: string;
  code?: string;
  /** The name, code and message of each of its causes, nearest first, one to a line. */
  cause?: string;
  stack?: string;
}

const LONGEST_CAUSE = 2000;
const LONGEST_STACK = 8000;

/** Describes anything that can be thrown, in bounded text that Postgres accepts. */
export function errorRecord(thrown: unknown): ErrorRecord {
  const chain = errorChain(thrown);
  const [{ name, message, code }, ...causes] = chain;
  const stack = stackOf(chain);
  return {
    name: storable(name),
    // It may be a user's text. Without the mark's control character, it cannot pass for encoded.
    message: storable(isEncoded(message) ? message.replace('\x1f', '\ufffd') : message),
    code: code && storable(code),
    cause: storable(clip(causes.map(headlineOf).join('\n'), LONGEST_CAUSE)) || undefined,
    stack: stack && storable(clip(stack, LONGEST_STACK)),
  };
}
