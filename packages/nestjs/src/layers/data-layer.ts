import type { ClientBase, Pool } from 'pg';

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
  /** For speed: the `pg` pool that `transaction` takes from, if that is not the option `connection`. */
  readonly pool?: Pool;
  /** For speed: the `pg` client that `tx` runs on, if it is known. Our statements then go straight to it. */
  connectionOf?(tx: Tx): ClientBase | Promise<ClientBase> | undefined;
}
