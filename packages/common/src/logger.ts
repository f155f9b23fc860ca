import { inspect } from 'node:util';

/** The part of Nest's logger that the engine uses. It takes no other object, so no payload slips in. */
export interface Logger {
  log(message: string): void;
  warn(message: string | LogEntry): void;
  error(message: string | LogEntry, stack?: string): void;
}

const warned = new WeakMap<Logger, Set<string>>();

/** For a lasting condition that every call would otherwise report again. */
export function warnOnce(logger: Logger, message: string): void {
  const messages = warned.get(logger) ?? new Set<string>();
  if (!messages.has(message)) logger.warn(message);
  warned.set(logger, messages.add(message));
}

export type LogFields = Record<string, string | number | undefined>;

/**
 * A message with fields. A JSON logger writes its properties, and a plain one prints it as text.
 * It is one argument, because the adapters for pino and winston drop or misread a second one.
 */
export class LogEntry {
  readonly [field: string]: unknown;
  declare readonly stack?: string;

  constructor(
    readonly message: string,
    fields: LogFields,
    stack?: string,
  ) {
    const given = Object.entries({ ...fields, stack }).filter(([, value]) => value !== undefined);
    Object.assign(this, Object.fromEntries(given));
  }

  toString(): string {
    return this.stack ? `${this.message}\n${this.stack}` : this.message;
  }

  [inspect.custom](): string {
    return this.toString();
  }
}
