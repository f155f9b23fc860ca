import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type CompiledQuery,
  type DatabaseConnection,
  type Dialect,
  type Driver,
  PostgresAdapter,
  PostgresDriver,
  PostgresIntrospector,
  PostgresQueryCompiler,
  type QueryResult,
  type TransactionSettings,
} from 'kysely';

interface Session {
  unsafe(
    sql: string,
    values: never[],
  ): PromiseLike<unknown[] & { command: string; count: number }> & {
    cursor(rows?: number): AsyncIterable<unknown[]>;
  };
}

/** What we use of postgres.js. */
export interface PostgresJs {
  reserve(): Promise<Session & { release(): void }>;
  begin(options: string, work: (session: Session) => Promise<void>): Promise<unknown>;
  end(): Promise<void>;
}

/** By this, `kyselyLayer` knows the dialect. */
export class PostgresJsIntrospector extends PostgresIntrospector {}

/**
 * Kysely's dialect for postgres.js. That of `kysely-postgres-js` runs a transaction on a reserved
 * connection, where postgres.js does not report a loss, and ends the process at the next statement.
 * This one uses `begin`, which does report it.
 */
export function postgresJsDialect(postgres: PostgresJs): Dialect {
  // The savepoints are those of Kysely's own driver.
  const driver: Driver = Object.assign(new PostgresDriver({ pool: undefined as never }), {
    init: () => Promise.resolve(),
    acquireConnection: () => Promise.resolve(new Connection(postgres)),
    beginTransaction: (it: Connection, settings: TransactionSettings) => it.begin(settings),
    commitTransaction: (it: Connection) => it.end('commit'),
    rollbackTransaction: (it: Connection) => it.end('rollback'),
    releaseConnection: (it: Connection) => Promise.resolve(it.release()),
    destroy: () => postgres.end(),
  });
  return {
    createAdapter: () => new PostgresAdapter(),
    createDriver: () => driver,
    createIntrospector: (db) => new PostgresJsIntrospector(db),
    createQueryCompiler: () => new PostgresQueryCompiler(),
  };
}

const ROLLED_BACK = new Error('rolled back');

/** It takes a connection only once it is known whether that is for a transaction. */
class Connection implements DatabaseConnection {
  private reserved?: Awaited<ReturnType<PostgresJs['reserve']>>;
  private open?: { session: Session; commit(): void; rollback(error: Error): void };
  private ended?: Promise<unknown>;
  private failure?: Error;
  private loss?: Error;

  constructor(private readonly postgres: PostgresJs) {}

  async executeQuery<Row>({ sql, parameters }: CompiledQuery): Promise<QueryResult<Row>> {
    const result = await this.send(sql, parameters);
    const hasCount = /^(INSERT|UPDATE|DELETE|MERGE)$/.test(result.command);
    const numAffectedRows = hasCount ? BigInt(result.count) : undefined;
    return { rows: [...result] as Row[], numAffectedRows };
  }

  async *streamQuery<Row>(
    { sql, parameters }: CompiledQuery,
    chunkSize?: number,
  ): AsyncIterableIterator<QueryResult<Row>> {
    const query = (await this.session()).unsafe(sql, [...parameters] as never[]);
    for await (const rows of query.cursor(chunkSize)) yield { rows: rows as Row[] };
  }

  async begin({ isolationLevel, accessMode = '' as never }: TransactionSettings): Promise<void> {
    const options = `${isolationLevel ? `isolation level ${isolationLevel}` : ''} ${accessMode}`;
    // Inside `db.connection()`, it must stay on that connection.
    if (this.reserved) return void (await this.send(`begin ${options}`));
    await new Promise<void>((begun, fail) => {
      const hold = (session: Session): Promise<void> =>
        new Promise((commit, rollback) => begun(void (this.open = { session, commit, rollback })));
      this.ended = this.postgres.begin(options, hold);
      this.ended.catch((error: Error) => fail(this.open ? (this.loss = error) : error));
    });
  }

  async end(how: 'commit' | 'rollback'): Promise<void> {
    if (this.reserved) return void (await this.send(how));
    if (how === 'commit' && this.failure) {
      // `begin` would not commit after a failure, even one that a savepoint has undone.
      if ((await this.send('commit and chain')).command !== 'COMMIT') throw this.failure;
      return this.end('rollback');
    }
    // A statement fails for a loss before `begin` does, and a ROLLBACK would go to the closed socket.
    if (how === 'rollback') await nextTurn();
    const open = this.loss ? undefined : this.open;
    this.open = this.failure = undefined;
    if (how === 'commit') open?.commit();
    else open?.rollback(ROLLED_BACK);
    await (how === 'commit' ? this.ended : this.ended?.catch(() => undefined));
  }

  release(): void {
    // postgres.js would take a closed connection for an open one.
    if (!this.loss) this.reserved?.release();
  }

  private async session(): Promise<Session> {
    if (this.loss) throw this.loss;
    return this.open?.session ?? (this.reserved ??= await this.postgres.reserve());
  }

  private async send(
    sql: string,
    values: readonly unknown[] = [],
  ): Promise<Awaited<ReturnType<Session['unsafe']>>> {
    try {
      return await (await this.session()).unsafe(sql, [...values] as never[]);
    } catch (error) {
      this.failure ??= error as Error;
      const { code = '', severity } = error as { code?: string; severity?: string };
      if (severity === 'FATAL' || /^(CONNECTION_|ECONN|EPIPE|ETIMEDOUT)/.test(code))
        this.loss = error as Error;
      throw error;
    }
  }
}
