import type { ClientBase, Pool, PoolClient } from 'pg';

/** The transactions of a library that the app reaches Postgres with. `Tx` is what stands for one. */
export interface DataLayer<Tx extends object = object> {
  /** The library's name, for error messages. */
  readonly name: string;
  /** The app's root client, which is in no transaction. */
  readonly client: object;
  /** Whether `value` is of the kind that `query` takes. We find out ourselves whether it is still open. */
  accepts(value: object): boolean;
  /** Runs `work` in a new transaction, which commits if `work` resolves and else rolls back. */
  transaction<T>(work: (tx: Tx) => Promise<T>): Promise<T>;
  /** Runs one statement and gives its rows, as objects. `$1`, `$2`, … come once each, in order. */
  query(tx: Tx, sql: string, values: (string | null)[]): Promise<readonly unknown[]>;
  /**
   * Finds the driver's error in one of the library's, if it is not at the end of the chain of `cause`.
   * Of Postgres's errors we read `code`, `severity`, `message` and `detail`. If the library itself
   * refused the statement because its transaction has ended, give `{ code: '25P01' }`.
   */
  driverError?(error: unknown): unknown;
  /**
   * Set if the methods of a transaction give query builders or promises, and never the app's data. We
   * then follow the builders too, to wait for a write that a callback has not awaited.
   */
  readonly hasBuilders?: boolean;
  /**
   * Set if the library does not listen for errors on the `pg` clients that it takes, so that a lost
   * connection would end the process. We then do. The boot fails if it takes from another pool.
   */
  readonly pool?: Pool | 'connection';
}

/** TypeORM and plain pg, where we can send our statements straight to the transaction's client. */
export interface ClientLayer<Tx extends object = object> extends DataLayer<Tx> {
  /** As `transaction`, on what `tap` makes of its client. */
  tapped?<T>(work: (tx: Tx) => Promise<T>, tap: (client: PoolClient) => PoolClient): Promise<T>;
  /** The client of a transaction of the app's. The layer tells its `PgSession` of each statement. */
  connectionOf?(tx: Tx): Promise<ClientBase>;
}
