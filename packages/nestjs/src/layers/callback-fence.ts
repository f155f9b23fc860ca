// Keeps the callback of a completeWith or a step inside its transaction.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isPromise } from 'node:util/types';
import { PgQueueError } from '@pg-queue/common';
import { notOpen } from './pg-session.js';

/** Postgres's own grammar, so that nothing depends on how a library spells these. */
const END =
  /(?:^|;)\s*(?:(commit|end|prepare\s+transaction)|abort|rollback(?!\s+(?:work\s+|transaction\s+)?to\b))\b/i;
const MAY_END = /\b(commit|end|prepare|abort|rollback)\b/i;
/** A comment, the start of one that may nest, a string in any of its forms, or a quoted name. */
const NOT_CODE =
  /--[^\n\r]*|\/\*|\be'[^'\\]*(?:(?:\\[^]|'')[^'\\]*)*'|'[^']*'|"[^"]*"|(?<![\w$])(\$(?!\d)[\w\x80-\uffff]*\$)[^]*?\1/gi;
const COMMENT_MARK = /\/\*|\*\//g;
const FUNCTION_BODY = /\bbegin\s+atomic\b(?:[^]*?;)??\s*end\b/gi;

/** How the statements in `sql` would end their transaction, if they would. */
export function endIn(sql: unknown): 'COMMIT' | 'ROLLBACK' | undefined {
  if (typeof sql !== 'string' || !MAY_END.test(sql)) return undefined;
  let [code, at, depth] = ['', 0, 0];
  while (at < sql.length) {
    const marks = depth > 0 ? COMMENT_MARK : NOT_CODE;
    marks.lastIndex = at;
    const found = marks.exec(sql);
    if (depth === 0) code += `${sql.slice(at, found?.index)} `;
    if (found?.[0] === '/*') depth++;
    if (found?.[0] === '*/') depth--;
    at = found ? marks.lastIndex : sql.length;
  }
  const end = END.exec(code.replace(FUNCTION_BODY, ''));
  return end ? (end[1] ? 'COMMIT' : 'ROLLBACK') : undefined;
}

/** The callback's writes would commit without the job's outcome, and again in its next attempt. */
export const ownEnd = (word: string): PgQueueError =>
  new PgQueueError(
    'INVALID_STATE',
    `The callback sent a ${word} of its own, so nothing was committed. Return or throw instead.`,
  );

/** What a callback has sent. A write that it does not await commits with the rest or not at all. */
export class Statements {
  /** While it is set, the transaction's end is not the callback's to send. */
  isCallbackRunning = false;
  /** Why the transaction must not commit, even if the callback goes on. */
  refusal?: Error;
  private readonly underWay = new Set<Promise<unknown>>();

  constructor(private readonly onFailure: (error: unknown) => void) {}

  refusalOf(sql: unknown): Error | undefined {
    if (!this.isCallbackRunning) return undefined;
    const end = endIn(sql);
    if (end) this.refusal ??= ownEnd(end);
    return this.refusal;
  }

  /** It gives a new promise, so that a failure which nobody awaits is still an unhandled one. */
  track<T>(reply: Promise<T>, onReply?: (value: T) => unknown): Promise<T> {
    const tracked = reply.then(
      (value) => {
        this.underWay.delete(reply);
        const check = onReply?.(value);
        return isPromise(check) ? this.track(check).then(() => value) : value;
      },
      (error: unknown) => {
        this.underWay.delete(reply);
        this.onFailure(error);
        throw error;
      },
    );
    this.underWay.add(reply);
    return tracked;
  }

  /** Waits for those still running, for our own last one, and for any that follow them. */
  async settle(ourLast: () => Promise<unknown> | undefined): Promise<void> {
    await nextTurn();
    while (this.underWay.size > 0 || ourLast()) {
      await Promise.allSettled([...this.underWay, ourLast()]);
      await nextTurn();
    }
  }
}

export interface Fence {
  isOver: () => boolean;
  /** Set if the fence is all that sees the callback's statements. */
  statements?: Statements;
  onReply?: (value: unknown) => unknown;
  hasBuilders?: boolean;
}

/** A builder may hang this far below its transaction, as Drizzle's `tx.query.users` does. */
const DEEPEST_MEMBER = 2;

/**
 * `tx`, whose methods fail once its transaction is over. A callback can outlive its job's timeout, and
 * its late writes would go to a connection that is back in the pool.
 */
export function fenced(tx: object, fence: Fence): object {
  const { isOver, statements, onReply, hasBuilders } = fence;
  const refusalOf = (first?: unknown): Error | undefined =>
    isOver() ? notOpen() : statements?.refusalOf(textOf(first));
  // A savepoint's callback gets a handle of its own.
  const nested = (work: unknown): unknown =>
    typeof work === 'function'
      ? (inner: object): unknown => Reflect.apply(work, undefined, [fenced(inner, fence)])
      : work;
  const follow = (value: unknown, depth: number): unknown => {
    if (isPromise(value)) return statements?.track(value, onReply) ?? value;
    const isBuilder = hasBuilders && typeof value === 'object' && !Array.isArray(value);
    // What is frozen is a finished query, and no proxy may stand in for its members.
    return isBuilder && !Object.isFrozen(value) ? around(value as object, depth) : value;
  };
  const around = (target: object, depth: number): object =>
    new Proxy(target, {
      get(_, name): unknown {
        const member: unknown = Reflect.get(target, name);
        if (typeof name === 'symbol' || name in Object.prototype) return member;
        if (typeof member !== 'function') {
          return hasBuilders && depth > 0 && !isPromise(member)
            ? follow(member, depth - 1)
            : member;
        }
        // Prisma and Drizzle send a query only once it is awaited.
        if (isAwaiting(name)) {
          return (...args: unknown[]): unknown => {
            const error = refusalOf();
            const reply = follow(error ? Promise.reject(error) : Promise.resolve(target), 0);
            return (reply as Record<string, (...args: unknown[]) => unknown>)[name]!(...args);
          };
        }
        return new Proxy(member, {
          apply(_, __, args: unknown[]): unknown {
            const error = refusalOf(/execute|query/i.test(name) ? args[0] : undefined);
            if (error) return failing(error);
            const given = /^\$?transaction$/.test(name) ? args.map(nested) : args;
            return follow(Reflect.apply(member, target, given), 0);
          },
        });
      },
    });
  return around(tx, DEEPEST_MEMBER);
}

/** A raw statement comes as text, as a template's parts, or in an object. */
const textOf = (first: unknown): unknown =>
  Array.isArray(first) ? first[0] : ((first as { sql?: unknown } | undefined)?.sql ?? first);

const isAwaiting = (name: unknown): name is 'then' | 'catch' | 'finally' =>
  name === 'then' || name === 'catch' || name === 'finally';

/** Stands for any query builder or promise: every call gives it again, and awaiting it rejects. */
function failing(error: Error): unknown {
  const chain: unknown = new Proxy(() => undefined, {
    apply: () => chain,
    get(_, name): unknown {
      if (!isAwaiting(name)) return chain;
      const rejected = Promise.reject(error);
      rejected.catch(() => undefined);
      return rejected[name].bind(rejected);
    },
  });
  return chain;
}
