import { Socket } from 'node:net';
import pg, { type Client, type ClientConfig } from 'pg';
import {
  announcedPid,
  cancelStatement,
  clearTimeout,
  type Executor,
  firstValue,
  MAX_TIMER_MS,
  messageOf,
  PgQueueError,
  queryInOwnTransaction,
  type QueryOptions,
  scalarQuery,
  setTimeout,
  settlesWithin,
  type SqlValue,
  untraced,
} from '@pg-queue/common';

/** How to open the listener connection. */
export interface ListenerConfig extends ClientConfig {
  /** The driver's client class. Default: pg's. */
  Client?: new (config: ClientConfig) => Client;
  /** Runs on each new connection, before any statement of ours. A failure discards it. */
  onConnect?: (client: Client) => unknown;
}

/** How quickly a silent connection is noticed, in milliseconds. */
export interface SessionTiming {
  /** A ping goes out after this long without a reply. */
  pingAfterMs: number;
  /** The default deadline for a reply. */
  replyMs: number;
  connectMs: number;
}

const APPLICATION_NAME = 'nestjs-pg-queue listener';
const READ_ONLY_TRANSACTION = '25006';
const LAST_CHANCE_MS = 1000;
const GOODBYE_MS = 200;

const ignore = (): void => {};

/** One socket to Postgres, from connecting until it fails. It runs one statement at a time. */
export class Session implements Executor {
  /** Resolves, with the reason, when the session is over. */
  readonly ended: Promise<string>;
  onNotification: (channel: string, payload: string) => void = ignore;

  private readonly client: pg.Client;
  private socket?: Socket;
  private failure?: PgQueueError;
  private markEnded: (reason: string) => void = ignore;
  private interrupt: (error: Error) => void = ignore;
  private lastInLine: Promise<void> = Promise.resolve();
  private pingTimer?: NodeJS.Timeout;
  private cancelling?: Promise<void>;
  private loggedIn = false;
  private notificationsSeen = 0;

  constructor(
    private readonly config: ListenerConfig,
    private readonly timing: SessionTiming,
  ) {
    this.ended = new Promise((resolve) => (this.markEnded = resolve));
    this.client = new (config.Client ?? pg.Client)({
      ...config,
      // A pool hides the password from spreading.
      password: config.password,
      application_name: config.application_name ?? APPLICATION_NAME,
      // pg's own way to close a connection can hang on a dead one.
      stream: (...args) => (this.socket = (config.stream?.(...args) as Socket) ?? new Socket()),
      // pg's own timeouts mistake a blocked event loop for a dead server, so ours come first.
      connectionTimeoutMillis: MAX_TIMER_MS,
      query_timeout: undefined,
    });
    this.client.on('error', (error) => this.drop(messageOf(error)));
    this.client.on('notification', ({ channel, payload = '' }) => {
      this.notificationsSeen++;
      if (!this.failure) this.onNotification(channel, payload);
    });
  }

  get alive(): boolean {
    return this.failure === undefined;
  }

  get announcedPid(): string {
    return String(announcedPid(this.client));
  }

  async connect(): Promise<void> {
    await this.awaitReply(
      untraced(() => this.client.connect()),
      this.timing.connectMs,
    );
    this.loggedIn = true;
    // An idle session must not keep alive a process whose boot has failed. While a statement waits,
    // its deadline does. So does a boot hook that is running, and once the app has started, its lease.
    this.socket?.unref?.();
    const prepared = Promise.resolve(untraced(() => this.config.onConnect?.(this.client)));
    await this.awaitReply(prepared, this.timing.replyMs);
  }

  query(sql: string, values?: readonly SqlValue[], options?: QueryOptions): Promise<string | null> {
    const result = this.lastInLine.then(() => {
      if (this.failure) throw this.failure;
      const reply = options?.inOwnTransaction
        ? this.inOwnTransaction(sql, values)
        : scalarQuery(this.client, sql, values);
      return this.awaitReply(reply, options?.timeoutMs ?? this.timing.replyMs);
    });
    this.lastInLine = result.then(
      () => void this.pingTimer?.refresh(),
      (error: { code?: unknown }) => {
        // The primary may have moved, and only a new connection can follow it.
        if (error.code === READ_ONLY_TRANSACTION) this.drop('the server became read-only');
        this.pingTimer?.refresh();
      },
    );
    return result;
  }

  /** Pings whenever no other statement has been answered for a while. */
  startPinging(): void {
    if (!this.alive) return;
    const ping = (): void => void this.query('SELECT 1').catch(ignore);
    this.pingTimer = setTimeout(ping, this.timing.pingAfterMs).unref();
  }

  /** Ends the session without a word to the server. */
  drop(reason: string): void {
    this.end(reason);
    this.destroySocket();
  }

  /** Says goodbye, so that the server has let go of the session, but never waits long for it. */
  async close(): Promise<void> {
    if (!this.alive) return this.cancelling;
    this.end('it was closed');
    await settlesWithin(this.client.end(), GOODBYE_MS);
    this.destroySocket();
  }

  private async inOwnTransaction(
    sql: string,
    values: readonly SqlValue[] = [],
  ): Promise<string | null> {
    try {
      return firstValue(await queryInOwnTransaction(this.client, sql, values));
    } catch (error) {
      await scalarQuery(this.client, 'rollback').catch(() => this.drop('a rollback failed'));
      throw error;
    }
  }

  /** A backend that waits for a lock would outlive its socket, and keep the session's own locks. */
  private giveUp(reason: string): void {
    if (!this.loggedIn) return this.drop(reason);
    this.end(reason);
    this.cancelling = cancelStatement(this.client, this.config).then(() => this.destroySocket());
  }

  private destroySocket(): void {
    // A client class of the app's own may make its connection without `stream`.
    if (this.socket) this.socket.destroy();
    else this.client.end().catch(ignore);
  }

  private end(reason: string): void {
    if (this.failure) return;
    this.failure = new PgQueueError(
      'DATABASE_UNAVAILABLE',
      `The listener connection ended: ${reason}.`,
    );
    clearTimeout(this.pingTimer);
    this.pingTimer = undefined;
    this.markEnded(reason);
    this.interrupt(this.failure);
  }

  private async awaitReply<T>(work: Promise<T>, timeoutMs: number): Promise<T> {
    const reply = new Promise<T>((resolve, reject) => {
      if (this.failure) reject(this.failure);
      this.interrupt = reject;
      work.then(resolve, reject);
    });
    // The last part of the wait has its own timer, so it is whole even after a blocked event loop.
    // It repeats while notifications come in, because the reply may be queued behind them.
    const lastChance = Math.min(LAST_CHANCE_MS, timeoutMs / 2);
    let wait = timeoutMs - lastChance;
    let seen: number | undefined;
    while (!(await settlesWithin(reply, wait))) {
      if (seen === this.notificationsSeen) this.giveUp(`no reply within ${timeoutMs} ms`);
      seen = this.notificationsSeen;
      wait = lastChance;
    }
    return reply;
  }
}
