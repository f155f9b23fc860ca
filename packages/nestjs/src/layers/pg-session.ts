import pg, { type ClientBase, type Connection } from 'pg';
import {
  type CallerTransaction,
  PgQueueError,
  RAW_TEXT,
  type SqlValue,
  type TextRow,
  untraced,
} from '@pg-queue/common';
import { statementError } from '@pg-queue/queue';

interface Joining {
  /** Otherwise, what is unsent when a savepoint rolls back is refused, as it would land outside it. */
  outlastsSavepoints?: boolean;
  /** Set to send the COMMIT with the statement. If the statement fails, Postgres skips it. */
  onCommitError?: (error: Error) => void;
}

const ROLLBACK = /^\s*(rollback|abort)\b/i;

const sessions = new WeakMap<ClientBase, PgSession>();

/**
 * Runs our statements in the transactions of one pg client, past the library that opened them and its
 * log. None is prepared: the app could deallocate it unseen, and its next use would fail the transaction.
 */
export class PgSession {
  /** The last of our statements, until it is answered. They go one at a time, as pg requires. */
  last?: Promise<unknown>;
  private ends = 0;
  private rollbacks = 0;
  private onCommit: (() => void)[] = [];

  static of(client: ClientBase): PgSession {
    if (!sessions.has(client)) sessions.set(client, new PgSession(client));
    return sessions.get(client)!;
  }

  private constructor(private readonly client: ClientBase) {}

  /** Makes this the session of a stand-in for its client. */
  adopt<Client extends ClientBase>(standIn: Client): Client {
    sessions.set(standIn, this);
    return standIn;
  }

  /** To be told of each statement of the app's. By the time of its reply, pg has sent what waited behind it. */
  sending(sql: string): void {
    if (ROLLBACK.test(sql)) this.rollbacks++;
  }

  /** To be told again once it has been answered. */
  saw(sql: string): void {
    const isRollback = ROLLBACK.test(sql);
    if (isRollback) this.rollbacks++;
    if (this.isInTransaction()) return;
    this.ends++;
    for (const action of this.onCommit.splice(0)) if (!isRollback) queueMicrotask(action);
  }

  /** The transaction that is open now, for one call. */
  join({ outlastsSavepoints, onCommitError }: Joining = {}): CallerTransaction {
    const { ends, rollbacks } = this;
    const wasOpen = this.isInTransaction();
    const isOpen = (): boolean =>
      wasOpen && this.ends === ends && (outlastsSavepoints || this.rollbacks === rollbacks);
    return {
      query: (sql, values = []) => {
        const send = (): Promise<string | null> => this.send(sql, values, isOpen, onCommitError);
        const reply = (this.last = this.last?.then(send, send) ?? send());
        const end = (): void => void (this.last === reply && (this.last = undefined));
        reply.then(end, end);
        return reply;
      },
      afterCommit: (action) => {
        if (this.ends === ends) this.onCommit.push(action);
        else action();
      },
    };
  }

  private isInTransaction(): boolean {
    return this.client.getTransactionStatus() !== 'I';
  }

  private send(
    text: string,
    given: readonly SqlValue[],
    isOpen: () => boolean,
    onCommitError?: (error: Error) => void,
  ): Promise<string | null> {
    const values = given.map((value) => value?.toString() ?? null);
    let isRefused = false;
    let row: TextRow | undefined;
    // pg calls this once all has been answered that was ahead of it, such as a ROLLBACK.
    const submit = (connection: Connection): void => {
      isRefused = !isOpen() || !this.isInTransaction();
      if (isRefused) return connection.sync();
      connection.stream.cork();
      connection.parse({ name: '', text, types: [] }, true);
      connection.bind({ values }, true);
      connection.describe({ type: 'P' }, true);
      connection.execute({}, true);
      if (onCommitError) {
        connection.parse({ name: '', text: 'COMMIT', types: [] }, true);
        connection.bind({}, true);
        connection.execute({}, true);
      }
      connection.sync();
      connection.stream.uncork();
    };
    // The pool may be of another copy of pg than ours, and a query of one version fails on another.
    const { Query = pg.Query } = this.client.constructor as { Query?: typeof pg.Query };
    const config = { text, rowMode: 'array', types: RAW_TEXT };
    return new Promise((resolve, reject) => {
      const query = new Query<TextRow>(config, (error) => {
        if (isRefused) return reject(notOpen());
        if (error && row && onCommitError) onCommitError(error);
        else if (error) return reject(statementError(error, { inTransaction: true }));
        resolve(row?.[0] ?? null);
      });
      query.on('row', (first) => (row ??= first));
      untraced(() => this.client.query(Object.assign(query, { submit })));
    });
  }
}

export function refusal(problem: string): PgQueueError {
  return new PgQueueError(
    'NOT_IN_TRANSACTION',
    `The manager ${problem}. Pass the one that a transaction gives its callback, and await the call there.`,
  );
}

export const notOpen = (): PgQueueError =>
  refusal('is in no open transaction: it has ended, timed out or never begun');
