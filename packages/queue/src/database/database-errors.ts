import { messageOf, PgQueueError } from '../../../common/src/index.js';

/** An error that the server reported. It holds no `detail` or parameters: those quote payloads. */
class SqlError extends PgQueueError {
  constructor(
    code: 'DATABASE_ERROR' | 'DATABASE_UNAVAILABLE',
    readonly sqlState: string,
    message: string,
  ) {
    super(code, `Postgres refused a queue statement: ${message} (SQLSTATE ${sqlState}).`, {
      cause: { code: sqlState },
    });
  }
}

const READ_ONLY = '25006';

export function sqlStateOf(error: unknown): string | undefined {
  return error instanceof SqlError ? error.sqlState : undefined;
}

export function isLockTimeout(error: unknown): boolean {
  return sqlStateOf(error) === '55P03';
}

/** A deadlock or serialization failure, which rolled everything back and is worth another try. */
export function isConflict(error: unknown): boolean {
  const state = sqlStateOf(error);
  return state === '40P01' || state === '40001';
}

/** Whether something in the statement's data, rather than the database's state, was refused. */
export function isDataError(error: unknown): boolean {
  return /^(22|23|54|P0)/.test(sqlStateOf(error) ?? '');
}

/** Whether a function or the whole schema is missing. */
export function isMissingRoutine(error: unknown): boolean {
  const state = sqlStateOf(error);
  return state === '42883' || state === '3F000';
}

/** Whether the connection that gave this error is of no further use. */
export function spoilsConnection(error: unknown): boolean {
  const state = sqlStateOf(error);
  // A connection to a standby stays read-only even if the address has moved to a new primary.
  return state === undefined || state === READ_ONLY;
}

/** Translates the failure of a statement that had been sent. */
export function statementError(error: unknown): PgQueueError {
  if (error instanceof PgQueueError) return error;
  const { severity, code } = error as { severity?: unknown; code?: unknown };
  // These classes end the session, and may arrive after the commit.
  const endsSession = typeof code === 'string' && /^(08|57P|XX)/.test(code);
  if (typeof severity === 'string' && typeof code === 'string' && !endsSession) {
    const ours = code === READ_ONLY ? 'DATABASE_UNAVAILABLE' : 'DATABASE_ERROR';
    return new SqlError(ours, code, messageOf(error));
  }
  return outcomeUnknown(messageOf(error));
}

export function outcomeUnknown(reason: string): PgQueueError {
  return new PgQueueError(
    'OUTCOME_UNKNOWN',
    `The connection to Postgres failed after a statement was sent (${reason}), so its outcome is ` +
      'unknown: it may have committed. Repeat an enqueue only with a "unique" key or an idempotent handler.',
  );
}
