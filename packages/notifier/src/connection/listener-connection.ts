import { AsyncResource } from 'node:async_hooks';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { BehaviorSubject, type Observable, Subject } from 'rxjs';
import {
  type Executor,
  hasCode,
  hasSqlState,
  type Logger,
  messageOf,
  PgQueueError,
  type QueryOptions,
  type SqlValue,
  UNTRANSLATABLE_CHARACTER,
} from '@pg-queue/common';
import type { ChannelEvent } from '../channels/channel.js';
import { PieceJoiner } from '../channels/pieces.js';
import { deliversNotifications, isDirect } from './delivery-probe.js';
import { type ListenerConfig, Session, type SessionTiming } from './session.js';

/** `disabled` means that notifications cannot arrive; only `closed` follows it. */
export type SourceStatus = 'connecting' | 'connected' | 'reconnecting' | 'disabled' | 'closed';

/** All that subscriptions need of the connection. A test double can stand in for it. */
export interface NotificationSource {
  /** Starts with the current status. Each `connected` is a new session that listens to nothing. */
  readonly status$: Observable<SourceStatus>;
  /**
   * Gets whole payloads as text, and gaps of one channel. Set it before the first connection. It is
   * a callback because an Observable would cost about as much as the rest of a notification's way.
   */
  onEvent?: (event: ChannelEvent) => void;
  /** Set before the status becomes `disabled`. */
  readonly unavailableReason: string | undefined;
  /**
   * Starts and stops listening, and gives the names that the database refused. A rejection means
   * that the session is lost, which `status$` reports.
   */
  changeChannels(listen: readonly string[], unlisten: readonly string[]): Promise<string[]>;
}

export interface ListenerConnectionOptions {
  /** A function is asked anew for each connection. */
  config: ListenerConfig | (() => ListenerConfig);
  /** `false` keeps the connection for `query` alone. */
  listen: boolean;
  /** Sends the notification that proves delivery. */
  pool: Executor;
  logger: Logger;
  timing?: Partial<SessionTiming>;
}

const TIMING: SessionTiming = { pingAfterMs: 3000, replyMs: 7000, connectMs: 5000 };
const FIRST_TRIES = 5;
// Leases are renewed on this connection, so it must be back soon after the database is.
const MAX_BACKOFF_MS = 1000;

// Pings cannot stand in for this: the limit may be shorter than their pause, or than a blocked
// event loop, and the session's end tells other processes that this one has died.
const STAY_WHEN_IDLE = 'SET idle_session_timeout = 0';

const SWITCHED_OFF =
  'Notifications are switched off by `listener: false`. Remove that, or set the `listener` ' +
  'option to a direct Postgres URL.';
const BEHIND_POOLER =
  'Notifications do not arrive: the connection goes through a transaction pooler, such as ' +
  'PgBouncer. Set the `listener` option to a direct Postgres URL.';

/** The one connection that a process holds beyond its pool. Once started, it reconnects for ever. */
export class ListenerConnection implements Executor, NotificationSource {
  // The socket and its timers outlive any caller, and must not keep one's async context.
  private readonly context = new AsyncResource('PgQueueListener');
  private readonly closing = new AbortController();
  private readonly status = new BehaviorSubject<SourceStatus>('connecting');
  private readonly connects = new Subject<void>();
  private started?: Promise<void>;
  private closed?: Promise<void>;
  /** The latest session, perhaps still connecting. */
  private opening?: Session;
  /** The latest session that passed its checks. */
  private session?: Session;
  private direct = false;
  private provenOn?: 'direct' | 'pooler';
  private reason?: string;

  /** Emits after each connect and reconnect, once `query` works. */
  readonly connects$: Observable<void> = this.connects.asObservable();
  readonly status$: Observable<SourceStatus> = this.status.asObservable();
  onEvent: (event: ChannelEvent) => void = () => {};
  /**
   * A channel whose name nobody can guess, and its texts. Its user listens from within a function, on
   * each session, since monitoring roles can read the text of a `LISTEN`.
   */
  readonly secretChannel = `pgqueue:${randomBytes(16).toString('hex')}`;
  readonly secret$ = new Subject<string>();

  constructor(private readonly options: ListenerConnectionOptions) {
    if (!options.listen) this.disable(SWITCHED_OFF);
  }

  get connected(): boolean {
    return this.session?.alive ?? false;
  }

  /** Whether one backend serves this connection alone, so that session locks are safe. */
  get ownsSession(): boolean {
    return this.direct || this.provenOn === 'pooler';
  }

  get unavailableReason(): string | undefined {
    return this.reason;
  }

  /** Resolves once connected and it is known whether notifications arrive. A failure closes. */
  start(): Promise<void> {
    return (this.started ??= this.context.runInAsyncScope(async () => {
      try {
        void this.stayConnected(await this.connectFirst());
      } catch (error) {
        await this.close();
        throw error;
      }
    }));
  }

  close(): Promise<void> {
    if (this.closed) return this.closed;
    this.closing.abort();
    this.closed = this.opening?.close() ?? Promise.resolve();
    this.status.next('closed');
    this.status.complete();
    this.connects.complete();
    return this.closed;
  }

  /** Rejects at once while disconnected. A missed deadline drops the connection. */
  query(sql: string, values?: readonly SqlValue[], options?: QueryOptions): Promise<string | null> {
    if (this.session?.alive) return this.session.query(sql, values, options);
    return Promise.reject(
      new PgQueueError('DATABASE_UNAVAILABLE', 'The listener is not connected to the database.'),
    );
  }

  async changeChannels(listen: readonly string[], unlisten: readonly string[]): Promise<string[]> {
    const { session } = this;
    try {
      return await changeChannels(this, listen, unlisten);
    } catch (error) {
      if (session?.alive) session.drop(`LISTEN failed (${messageOf(error)})`);
      throw error;
    }
  }

  private async connectFirst(): Promise<Session> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.connect();
      } catch (error) {
        if (this.closed) throw closedError();
        if (hasCode(error, 'INVALID_OPTION')) throw error;
        if (tries === FIRST_TRIES) {
          throw new PgQueueError(
            'DATABASE_UNAVAILABLE',
            `The listener could not connect in ${tries} tries (${messageOf(error)}). ` +
              'Check that the database is up, and the `listener` option if it is set.',
          );
        }
      }
      await this.backOff(tries);
    }
  }

  private async stayConnected(first: Session): Promise<void> {
    const { logger } = this.options;
    let session: Session | undefined = first;
    let failures = 0;
    let logged = '';
    while (!this.closed) {
      if (session) {
        const since = performance.now();
        const reason = await this.serve(session);
        if (this.closed) return;
        logger.warn(`The listener lost its connection (${reason}) and is reconnecting.`);
        if (!this.reason) this.status.next('reconnecting');
        // A server that accepts and then drops at once gets the same backoff as one that refuses.
        if (performance.now() - since > MAX_BACKOFF_MS) failures = 0;
        // This waits for the cancel of its last statement, so that a process holds one connection.
        await session.close();
      }
      await this.backOff(failures++);
      try {
        session = await this.connect();
        logged = '';
        logger.log('The listener is connected again.');
      } catch (error) {
        session = undefined;
        if (this.closed || logged === messageOf(error)) continue;
        logged = messageOf(error);
        logger.warn(`The listener cannot reconnect yet (${logged}) and keeps trying.`);
      }
    }
  }

  /** Puts a session to use, and gives the reason why it ended. */
  private serve(session: Session): Promise<string> {
    const joiner = new PieceJoiner((event) =>
      event.type === 'message' && event.channel === this.secretChannel
        ? this.secret$.next(event.payload)
        : this.onEvent(event),
    );
    session.onNotification = joiner.add.bind(joiner);
    session.startPinging();
    this.session = session;
    this.connects.next();
    if (!this.reason) this.status.next('connected');
    return session.ended;
  }

  private async connect(): Promise<Session> {
    if (this.closed) throw closedError();
    const { config: given, timing, pool } = this.options;
    const config = typeof given === 'function' ? given() : given;
    const connectMs = config.connectionTimeoutMillis || TIMING.connectMs;
    const session = (this.opening = new Session(config, { ...TIMING, connectMs, ...timing }));
    try {
      await session.connect();
      const direct = await isDirect(session);
      if (direct) await session.query(STAY_WHEN_IDLE);
      // The proof holds for later sessions, unless a pooler has since appeared at the address.
      if (!this.reason && (!this.provenOn || (this.provenOn === 'direct' && !direct))) {
        const delivers = await deliversNotifications(session, pool, direct);
        if (delivers) this.provenOn = direct ? 'direct' : 'pooler';
        else this.disable(BEHIND_POOLER);
      }
      // A transaction pooler would pass the setting on to its other clients.
      if (!direct && this.provenOn === 'pooler') await session.query(STAY_WHEN_IDLE);
      this.direct = direct;
      return session;
    } catch (error) {
      await session.close();
      throw error;
    }
  }

  private disable(reason: string): void {
    this.reason = reason;
    if (this.options.listen) this.options.logger.warn(reason);
    this.status.next('disabled');
  }

  private async backOff(failures: number): Promise<void> {
    const ms = Math.min(MAX_BACKOFF_MS, 100 * 2 ** failures) * (0.5 + Math.random() / 2);
    await sleep(ms, undefined, { signal: this.closing.signal }).catch(() => {});
  }
}

function closedError(): PgQueueError {
  return new PgQueueError('CLOSED', 'The listener was closed before it had connected.');
}

/** Applies all the changes in one round trip, and gives the names that the database refused. */
export async function changeChannels(
  session: Executor,
  listen: readonly string[],
  unlisten: readonly string[],
): Promise<string[]> {
  const statements = [
    ...unlisten.map((name) => `UNLISTEN ${pg.escapeIdentifier(name)}`),
    ...listen.map((name) => `LISTEN ${pg.escapeIdentifier(name)}`),
  ];
  try {
    await session.query(statements.join('; '));
    return [];
  } catch (error) {
    if (!hasSqlState(error, UNTRANSLATABLE_CHARACTER)) throw error;
    if (statements.length === 1) return [...listen];
  }
  const refused = await changeChannels(session, [], unlisten);
  for (const name of listen) refused.push(...(await changeChannels(session, [name], [])));
  return refused;
}
