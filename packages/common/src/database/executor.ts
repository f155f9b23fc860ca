/** Parameters go as text, so that an app's own pg type settings cannot change them. */
export type SqlValue = string | number | boolean | null;

/** Somewhere to run a statement: the pool, the listener's connection or a caller's transaction. */
export interface Executor {
  /** Its driver may convert a value by its parameter's type, so a statement must cast each from `text`. */
  readonly bindsText?: boolean;
  /**
   * Runs one statement and gives the first column of its first row as text, or null.
   * Operations that return more than one value return JSON.
   */
  query(sql: string, values?: readonly SqlValue[], options?: QueryOptions): Promise<string | null>;
}

export interface QueryOptions {
  /** How long to wait for the reply before the connection counts as dead. */
  timeoutMs?: number;
  /** On the pool: if the role's `statement_timeout` cuts the statement off, repeat it without that. */
  outlastsRoleTimeout?: boolean;
  /** On the pool: called after the wait for a connection, each time the statement goes out. */
  onSend?: (client: object) => void;
  /**
   * On the pool: where to run the statement if every connection stays busy for a moment. The app's
   * transactions may hold them all while they wait for this statement, and would never end.
   */
  spare?: Executor & { readonly connected: boolean };
  /** On the listener: runs the statement at READ COMMITTED, whatever the database's default is. */
  inOwnTransaction?: boolean;
}

/** A transaction that the caller opened and will end. */
export interface CallerTransaction extends Executor {
  /** Runs `action` after the outermost commit. */
  afterCommit(action: () => void): void;
}
