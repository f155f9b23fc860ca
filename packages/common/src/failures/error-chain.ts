import { messageOf } from '../error.js';

/** A thrown value, or one of its causes, as bounded text. */
export interface ErrorPart {
  name: string;
  message: string;
  code?: string;
  /** The lines of its stack that name code. They hold no part of the message. */
  frames?: string;
}

const LONGEST_NAME = 100;
export const LONGEST_MESSAGE = 2000;
const LONGEST_FRAMES = 8000;
const MOST_CAUSES = 5;
const MOST_FIELDS = 50;
const DEEPEST_FIELD = 2;
/** A thrown HTTP response holds its request, and with it the credentials. */
const SECRET_KEY = /pass|secret|token|auth|cookie|credential|(api|access|private).?key|headers/i;
/** Our files that call users' code. The frames from there on are always the same, and most of a stack. */
const HANDLER_CALLER = /[\\/](?:discovery[\\/]method\.explorer|worker[\\/]invoker)\.[jt]s:/;

export const clip = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length)}…` : text;

/** Reads anything that can be thrown, then its causes, nearest first. It never throws. */
export function errorChain(thrown: unknown): [ErrorPart, ...ErrorPart[]] {
  const values = [thrown];
  for (const value of values) {
    for (const cause of causesOf(value)) {
      if (values.length <= MOST_CAUSES && !values.includes(cause)) values.push(cause);
    }
  }
  return [partOf(thrown), ...values.slice(1).map(partOf)];
}

/** One part as a stack's first line would give it, with its code. */
export function headlineOf({ name, code, message }: ErrorPart): string {
  return `${name}${code === undefined ? '' : ` (${code})`}: ${message}`;
}

function causesOf(value: unknown): unknown[] {
  try {
    // `errors` is an AggregateError's, and `error` and `suppressed` are a SuppressedError's.
    const { name, cause, errors, error, suppressed } = value as Record<string, unknown>;
    const causes = [cause];
    if (name === 'SuppressedError') causes.push(error, suppressed);
    if (Array.isArray(errors)) causes.push(...(errors as unknown[]).slice(0, MOST_CAUSES));
    return causes.filter((one) => one !== undefined && one !== null);
  } catch {
    return [];
  }
}

function partOf(value: unknown): ErrorPart {
  try {
    if (typeof value !== 'object' || value === null) {
      const message = typeof value === 'string' && value ? value : `${fieldsOf(value)} was thrown.`;
      return { name: 'Error', message: clip(message, LONGEST_MESSAGE) };
    }
    const { name, code, message, stack } = value as Record<string, unknown>;
    const isError = isText(message) || (isText(stack) && (isText(code) || !hasFields(value)));
    return {
      name: isText(name) ? clip(name, LONGEST_NAME) : 'Error',
      message: clip(isError ? messageOf(value) : fieldsOf(value), LONGEST_MESSAGE),
      code: isText(code) ? clip(code, LONGEST_NAME) : undefined,
      frames: isText(stack) ? framesOf(stack, isText(message) ? message : '') : undefined,
    };
  } catch {
    return { name: 'Error', message: 'A value that cannot be read was thrown.' };
  }
}

const isText = (value: unknown): value is string => typeof value === 'string' && value !== '';
const hasFields = (value: object): boolean => Object.keys(value).some((key) => key !== 'name');

function framesOf(stack: string, message: string): string | undefined {
  // A message may itself quote a stack, so the frames are looked for after it.
  const at = stack.indexOf(`: ${message}\n`);
  const rest = at < 0 ? stack.slice(-LONGEST_FRAMES) : stack.slice(at + message.length + 2);
  const callerAt = rest.search(HANDLER_CALLER);
  const end = callerAt < 0 ? Infinity : rest.lastIndexOf('\n', callerAt) + 1;
  return rest
    .slice(0, Math.min(end, LONGEST_FRAMES))
    .match(/^ +at .*/gm)
    ?.join('\n');
}

/**
 * Like JSON, but bounded and without credentials. Below the top it opens only plain data, since an
 * instance may be a client or a socket. `util.inspect` would print those, and has no filter.
 */
function fieldsOf(root: unknown): string {
  let room = MOST_FIELDS;
  const show = (value: unknown, depth: number): string => {
    if (typeof value === 'string') return JSON.stringify(clip(value, LONGEST_MESSAGE));
    if (typeof value === 'function') return '[Function]';
    if (typeof value !== 'object' || value === null) return String(value);
    if (depth > 0 && 'stack' in value) return show(messageOf(value), depth);
    const isList = Array.isArray(value);
    const kind = (value.constructor as { name?: string } | undefined)?.name ?? 'Object';
    const isOpened = depth === 0 ? !ArrayBuffer.isView(value) : isList || kind === 'Object';
    if (!isOpened || depth > DEEPEST_FIELD) return `[${kind}]`;

    const fields = [];
    for (const key of Object.keys(isList ? value.slice(0, MOST_FIELDS + 1) : value)) {
      if (room-- <= 0) {
        fields.push('…');
        break;
      }
      const member = (value as Record<string, unknown>)[key];
      const text = SECRET_KEY.test(key) ? '[masked]' : show(member, depth + 1);
      fields.push(isList ? text : `${key}: ${text}`);
    }
    if (isList) return `[${fields.join(', ')}]`;
    // A fetch Response keeps its status behind a getter.
    if (fields.length === 0 && 'status' in value) fields.push(`status: ${show(value.status, 1)}`);
    return `${kind === 'Object' ? '' : `${kind} `}{ ${fields.join(', ')} }`;
  };
  return show(root, 0);
}
