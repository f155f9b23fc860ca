import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Pool, PoolClient } from 'pg';
import { type Executor, hasSqlState, IN_FAILED_TRANSACTION } from '@pg-queue/common';
import { notOpen, PgSession } from './pg-session.js';

// Postgres's own grammar, so that nothing depends on how a library spells these.
const BEGIN = /^\s*(begin|start transaction)\b/i;
const END = /^\s*(?:(commit|end)|rollback|abort)(?: work| transaction)?[\s;]*$/i;

type Send = (...args: unknown[]) => Promise<unknown>;

/**
 * A transaction that a library runs for us on a pg client, whose statements we see on their way. Our
 * first ones go with its BEGIN and our last with its COMMIT, so they cost no round trip. A write that
 * the callback did not await commits with the rest or not at all.
 */
export class TappedTransaction {
  readonly session: PgSession;
  hasSeenCommit = false;
  /** Sends the last statement, once the library commits. */
  finish?: (sql: Executor) => Promise<unknown>;
  /** What `finish` threw, which the library may wrap. */
  finishError?: unknown;
  commitError?: Error;
  /** The error that has spoilt the transaction. */
  lastFailure?: unknown;
  private hasBegun = false;
  private isEnding = false;
  private readonly underWay = new Set<Promise<unknown>>();
  private readonly send: Send;
  readonly remove: () => void;

  constructor(
    client: PoolClient,
    private readonly setUp: string,
  ) {
    this.session = PgSession.of(client);
    const { query, release } = client as { query: Send; release: unknown };
    this.send = query.bind(client);
    let isOn = true;
    const tap: Send = (...args) => {
      // Each taker of a client gets a `release` of its own. A later taker's BEGIN is not ours.
      if (!this.hasBegun && client.release !== release) this.remove();
      return isOn ? this.query(args) : this.send(...args);
    };
    Object.assign(client, { query: tap });
    this.remove = () => {
      isOn = false;
      if (client.query === (tap as unknown)) Object.assign(client, { query });
    };
  }

  get isOpen(): boolean {
    return this.hasBegun && !this.isEnding;
  }

  /** Waits for the statements that the callback has left running, and for any that follow them. */
  async settle(): Promise<void> {
    await nextTurn();
    while (this.underWay.size > 0 || this.session.last) {
      await Promise.allSettled([...this.underWay, this.session.last]);
      await nextTurn();
    }
  }

  private query(args: unknown[]): Promise<unknown> {
    const { text = args[0], submit } = Object(args[0]) as { text?: unknown; submit?: unknown };
    // These forms give no promise.
    if (submit || typeof args.at(-1) === 'function') return this.send(...args);
    // Behind the COMMIT or ROLLBACK, it would commit by itself.
    if (this.isEnding) return Promise.reject(notOpen());
    if (!this.hasBegun && BEGIN.test(text as string)) {
      this.hasBegun = true;
      return this.send(`${text as string}; ${this.setUp}`).then((all) => [all].flat()[0]);
    }
    const end = END.exec(text as string);
    if (end) {
      this.isEnding = true;
      this.hasSeenCommit = end[1] !== undefined;
      return (end[1] ? this.commit(args) : this.send(...args)).finally(this.remove);
    }
    const reply = this.send(...args);
    this.underWay.add(reply);
    reply.then(
      () => this.underWay.delete(reply),
      (error: unknown) => {
        this.underWay.delete(reply);
        if (!hasSqlState(error, IN_FAILED_TRANSACTION)) this.lastFailure = error;
      },
    );
    return reply;
  }

  private async commit(args: unknown[]): Promise<unknown> {
    const onCommitError = (error: Error): void => void (this.commitError = error);
    let result: unknown = { command: 'COMMIT', rowCount: null, rows: [], fields: [] };
    try {
      if (this.finish) await this.finish(this.session.join({ onCommitError }));
      else result = await this.send(...args).catch(onCommitError);
    } catch (error) {
      // A library may take a failed COMMIT for the end, and release the connection as it is.
      await this.send('ROLLBACK').catch(() => undefined);
      throw (this.finishError = error);
    }
    // A deferred constraint is the app's own, so its library gets to report it.
    if (this.commitError) throw this.commitError;
    return result;
  }
}

/** Calls `open`. If that asks `pool` for a connection at once, `onClient` gets it before `open` does. */
export function watchConnect<T>(
  pool: Pool | undefined,
  open: () => T,
  onClient: (client: PoolClient) => void,
): T {
  if (!pool) return open();
  const { connect } = pool as { connect: unknown };
  const restore = (): Pool => Object.assign(pool, { connect });
  const watched = (done?: (error: unknown, ...given: unknown[]) => void): unknown => {
    const connecting = restore()
      .connect()
      .then((client) => (onClient(client), client));
    if (!done) return connecting;
    return connecting.then((client) => done(undefined, client, client.release.bind(client)), done);
  };
  Object.assign(pool, { connect: watched });
  try {
    return open();
  } finally {
    restore();
  }
}
