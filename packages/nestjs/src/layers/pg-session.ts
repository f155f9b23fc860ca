import { randomUUID } from 'node:crypto';
import { Logger } from '@nestjs/common';
import pg, { type Client, type ClientBase, type Connection } from 'pg';
import {
  announcedPid,
  type CallerTransaction,
  hasSqlState,
  PgQueueError,
  type SqlValue,
  type TextRow,
  untraced,
  warnOnce,
} from '@pg-queue/common';
import { statementError } from '@pg-queue/queue';

interface Joining {
  /** The module's database, if the client may be on another. */
  database?: string;
  /** Otherwise, what is unsent when a savepoint rolls back is refused, as it would land outside it. */
  outlastsSavepoints?: boolean;
  /** Set to send the COMMIT with the statement. If the statement fails, Postgres skips it. */
  onCommitError?: (error: Error) => void;
}

const NO_SUCH_STATEMENT = '26000';

const logger = new Logger('PgQueue');
const sessions = new WeakMap<ClientBase, PgSession>();
/** By their text. They are random, as another copy of this package may share a connection. */
const statementNames = new Map<string, string>();

/**
 * Runs our statements in the transactions of one pg client, past the library that opened them and its
 * log. Postgres's replies on the connection tell when a transaction ends, whoever ends it and however.
 */
export class PgSession {
  /** The last of our statements, until it is answered. They go one at a time, as pg requires. */
  last?: Promise<unknown>;
  private ends = 0;
  private rollbacks = 0;
  private lastReply?: string;
  private onCommit: (() => void)[] = [];
  private database?: string;
  /** A prepared statement that has gone missing would fail the app's transaction. */
  private keepsStatements?: boolean;
  private readonly prepared = new Set<string>();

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
    const query = (sql: string, values: readonly SqlValue[]): Promise<string | null> => {
      if (!this.database) return this.learn(isOpen).then(() => query(sql, values));
      if (database && database !== this.database) return Promise.reject(onOtherDatabase());
      return this.send(sql, values, isOpen, onCommitError);
    };
    return {
      // So a prepared statement's types stay the same when a migration changes its function's.
      bindsText: true,
      query: (sql, values = []) => {
        const send = (): Promise<string | null> => query(sql, values);
        const reply = (this.last = this.last?.then(send, send) ?? send());
        const end = (): void => void (this.last === reply && (this.last = undefined));
        reply.then(end, end);
        return reply;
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

  private async learn(isOpen: () => boolean): Promise<void> {
    const sql = 'select json_build_array(current_database(), pg_backend_pid())';
    const [database, pid] = JSON.parse((await this.send(sql, [], isOpen))!) as [string, number];
    this.database = database;
    // A pooler announces an id of its own, and may give each transaction another session.
    this.keepsStatements ??= pid === announcedPid(this.client) && this.lastReply !== undefined;
    if (this.lastReply) return;
    warnOnce(
      logger,
      "This version of pg does not show us Postgres's replies. A job that is enqueued in a transaction " +
        "may wait for the next poll, and a call that is not awaited may join the connection's next one.",
    );
  }

  private send(
    text: string,
    given: readonly SqlValue[],
    isOpen: () => boolean,
    onCommitError?: (error: Error) => void,
  ): Promise<string | null> {
    const values = given.map((value) => value?.toString() ?? null);
    let statement = '';
    let row: TextRow | undefined;
    // pg calls this once all has been answered that was ahead of it, such as a ROLLBACK.
    const submit = (connection: Connection): Error | void => {
      if (!isOpen() || !this.isInTransaction()) return notOpen();
      connection.stream.cork();
      if (this.keepsStatements) statement = nameOf(text);
      if (!this.prepared.has(statement)) {
        // One that failed may have been prepared all the same.
        connection.close({ type: 'S', name: statement }, true);
        connection.parse({ name: statement, text, types: [] }, true);
      }
      connection.bind({ statement, values }, true);
      connection.execute({}, true);
      if (onCommitError) {
        connection.parse({ name: '', text: 'COMMIT', types: [] }, true);
        connection.bind({}, true);
        connection.execute({}, true);
      }
      connection.sync();
      connection.stream.uncork();
    };
    const handleDataRow = ({ fields }: { fields: TextRow }): void => void (row ??= fields);
    // The pool may be of another copy of pg than ours, and a query of one version fails on another.
    const { Query = pg.Query } = this.client.constructor as { Query?: typeof pg.Query };
    return new Promise((resolve, reject) => {
      const query = new Query(text, (error) => {
        // A function can deallocate statements without our seeing it.
        if (hasSqlState(error, NO_SUCH_STATEMENT)) this.keepsStatements = false;
        if (error && row && onCommitError) onCommitError(error);
        else if (error) return reject(statementError(error, { inTransaction: true }));
        if (statement) this.prepared.add(statement);
        resolve(row?.[0] ?? null);
      });
      Object.assign(query, { submit, handleDataRow });
      this.inTurn(() => untraced(() => this.client.query(query)));
    });
  }

  /** With its option `pipeline`, pg sends a statement before those ahead of it have been answered. */
  private inTurn(send: () => void): void {
    const client = this.client as Client & { pipeline?: boolean };
    if (!client.pipeline) return send();
    let isSent = false;
    const sendOnce = (): void => {
      client.off('drain', sendOnce).off('end', sendOnce);
      if (isSent) return;
      isSent = true;
      send();
    };
    client.on('drain', sendOnce).on('end', sendOnce);
    // So that one of these comes, even if the client is idle or has ended.
    untraced(() => client.query('', (error) => error && sendOnce()));
  }
}

function nameOf(sql: string): string {
  if (!statementNames.has(sql)) statementNames.set(sql, `pgqueue ${randomUUID()}`);
  return statementNames.get(sql)!;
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
