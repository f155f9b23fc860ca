import { randomUUID } from 'node:crypto';
import { Logger } from '@nestjs/common';
import pg, { type Client, type ClientBase, type Connection, type QueryConfig } from 'pg';
import {
  announcedPid,
  type CallerTransaction,
  PgQueueError,
  RAW_TEXT,
  type SqlValue,
  type TextRow,
  untraced,
  warnOnce,
} from '@pg-queue/common';
import { statementError } from '@pg-queue/queue';

interface Reply {
  value: string | null;
  /** Set if the statement succeeded and the COMMIT behind it did not. */
  commitError?: Error;
}

interface Joining {
  /** The module's database, if the client may be on another. */
  database?: string;
  /** Otherwise, what is unsent when a savepoint rolls back is refused, as it would land outside it. */
  outlastsSavepoints?: boolean;
  /** Set to send the COMMIT with the statement. If the statement fails, Postgres skips it. */
  onCommitError?: (error: Error) => void;
}

const logger = new Logger('PgQueue');
const sessions = new WeakMap<ClientBase, PgSession>();
/** By their text. They are random, as another copy of this package may share a connection. */
const statementNames = new Map<string, string>();

/**
 * Runs our statements in the transactions of one pg client, past the library that opened them and its
 * log. Postgres's replies on the connection tell when a transaction ends, whoever ends it and however.
 */
export class PgSession {
  private ends = 0;
  private rollbacks = 0;
  private lastReply?: string;
  private onCommit: (() => void)[] = [];
  /** Statements go one at a time, as pg requires. */
  private last: Promise<unknown> = Promise.resolve();
  private database?: string;
  /** A prepared statement that has gone missing would fail the app's transaction. */
  private keepsStatements?: boolean;

  static of(client: ClientBase): PgSession {
    if (!sessions.has(client)) sessions.set(client, new PgSession(client));
    return sessions.get(client)!;
  }

  private constructor(private readonly client: ClientBase) {
    // Ahead of the client's own listeners, which go on to its next statement.
    (client as Partial<Client>).connection
      ?.prependListener('commandComplete', ({ text }: { text: string }) => {
        this.lastReply = text;
        if (text === 'ROLLBACK') this.rollbacks++;
        else if (/^(DISCARD ALL|DEALLOCATE)/.test(text)) this.keepsStatements = false;
      })
      .prependListener('readyForQuery', ({ status }: { status: string }) => {
        if (status !== 'I') return;
        this.ends++;
        for (const action of this.onCommit.splice(0)) {
          if (this.lastReply === 'COMMIT') queueMicrotask(action);
        }
      });
  }

  /** The transaction that is open now, for one call. */
  join({ database, outlastsSavepoints, onCommitError }: Joining = {}): CallerTransaction {
    const { ends, rollbacks } = this;
    const wasOpen = this.isInTransaction();
    const isOpen = (): boolean =>
      wasOpen && this.ends === ends && (outlastsSavepoints || this.rollbacks === rollbacks);
    const query = async (sql: string, values: readonly SqlValue[]): Promise<string | null> => {
      this.database ??= await this.learn(isOpen);
      if (database && database !== this.database) throw onOtherDatabase();
      const reply = await this.send(sql, values, isOpen, onCommitError !== undefined);
      if (reply.commitError) onCommitError?.(reply.commitError);
      else if (onCommitError && this.isInTransaction()) await this.commitApart(onCommitError);
      return reply.value;
    };
    return {
      // So a prepared statement's types stay the same when a migration changes its function's.
      bindsText: true,
      query: (sql, values = []) => {
        const send = (): Promise<string | null> => query(sql, values).catch(rethrow);
        return (this.last = this.last.then(send, send));
      },
      afterCommit: (action) => {
        if (this.ends === ends && this.lastReply) this.onCommit.push(action);
        else action();
      },
    };
  }

  private isInTransaction(): boolean {
    return this.client.getTransactionStatus() !== 'I';
  }

  /** Gives the database's name. */
  private async learn(isOpen: () => boolean): Promise<string> {
    const sql = 'select json_build_array(current_database(), pg_backend_pid())';
    const { value } = await this.send(sql, [], isOpen);
    const [database, pid] = JSON.parse(value!) as [string, number];
    // A pooler announces an id of its own, and may give each transaction another session.
    this.keepsStatements ??= pid === announcedPid(this.client) && this.lastReply !== undefined;
    if (this.lastReply) return database;
    warnOnce(
      logger,
      "This version of pg does not show us Postgres's replies. A job that is enqueued in a transaction " +
        "may wait for the next poll, and a call that is not awaited may join the connection's next one.",
    );
    return database;
  }

  private send(
    text: string,
    values: readonly SqlValue[],
    isOpen: () => boolean,
    commits = false,
  ): Promise<Reply> {
    // The pool may be of another copy of pg than ours, and a query of one version fails on another.
    const { Query = pg.Query } = this.client.constructor as { Query?: typeof pg.Query };
    const config = { text, values, rowMode: 'array', types: RAW_TEXT, queryMode: 'extended' };
    return new Promise((resolve, reject) => {
      let row: TextRow | undefined;
      const query = new Query<TextRow>(config as unknown as QueryConfig, (error) => {
        if (error && !(commits && row)) reject(error);
        else resolve({ value: row?.[0] ?? null, commitError: error ?? undefined });
      });
      query.on('row', (first) => (row ??= first));
      const submit = query.submit.bind(query);
      // Only now has all been answered that was ahead of it, such as a ROLLBACK.
      query.submit = (connection) => {
        if (!isOpen() || !this.isInTransaction()) return notOpen();
        if (this.keepsStatements) Object.assign(query, { name: nameOf(text) });
        return submit(commits ? committingAfterExecute(connection) : connection);
      };
      untraced(() => this.client.query(query));
    });
  }

  private async commitApart(onError: (error: Error) => void): Promise<void> {
    warnOnce(
      logger,
      'This version of pg does not let a COMMIT go with the statement before it. completeWith and ' +
        'transactional steps still commit, with one more round trip.',
    );
    await this.send('COMMIT', [], () => true).catch(onError);
  }
}

function nameOf(sql: string): string {
  if (!statementNames.has(sql)) statementNames.set(sql, `pgqueue ${randomUUID()}`);
  return statementNames.get(sql)!;
}

/** pg writes a query's messages through this, so the COMMIT lands before the query's closing Sync. */
function committingAfterExecute(connection: Connection): Connection {
  const execute: Connection['execute'] = (...args) => {
    connection.execute(...args);
    connection.parse({ name: '', text: 'COMMIT', types: [] }, true);
    connection.bind({}, true);
    connection.execute({}, true);
  };
  return Object.create(connection, { execute: { value: execute } }) as Connection;
}

function rethrow(error: unknown): never {
  throw statementError(error, { inTransaction: true });
}

export function refusal(problem: string): PgQueueError {
  return new PgQueueError(
    'NOT_IN_TRANSACTION',
    `The manager ${problem}. Pass the one that a transaction gives its callback, and await the call there.`,
  );
}

export const notOpen = (): PgQueueError =>
  refusal('is in no open transaction: it has ended, timed out or never begun');

export const onOtherDatabase = (): PgQueueError =>
  refusal(`is on another database than this module's`);
