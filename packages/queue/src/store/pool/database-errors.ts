import {
  messageOf,
  PgQueueError,
  type PgQueueErrorCode,
  UNTRANSLATABLE_CHARACTER,
} from '@pg-queue/common';

/** An error that the server reported. It holds no `detail` or parameters: those quote payloads. */
class SqlError extends PgQueueError {
  constructor(
    code: PgQueueErrorCode,
    readonly sqlState: string,
    message: string,
  ) {
    super(code, `${message} (SQLSTATE ${sqlState}).`, { cause: { code: sqlState } });
  }
}

/** We stopped waiting for a statement, and Postgres confirmed that it rolled back. */
class CancelledAtDeadline extends SqlError {
  constructor(readonly timeoutMs: number) {
    super(
      'DATABASE_UNAVAILABLE',
      QUERY_CANCELED,
      `A queue statement took over ${timeoutMs} ms, so it was cancelled and changed nothing. ${LOCK_ADVICE}`,
    );
  }
}

export const LOCK_NOT_AVAILABLE = '55P03';
const READ_ONLY = '25006';
const QUERY_CANCELED = '57014';
/** Broken connections, shutdowns, and the two timeouts of a transaction. */
const ENDS_SESSION = /^(08|57P|25P0[34])/;
const LOCK_ADVICE = "Look for a transaction that has locked one of the queue's tables";

export function sqlStateOf(error: unknown): string | undefined {
  return error instanceof SqlError ? error.sqlState : undefined;
}

export function isLockTimeout(error: unknown): boolean {
  return sqlStateOf(error) === LOCK_NOT_AVAILABLE;
}

/** Whether a timeout, ours or the role's, or an operator cancelled the statement. It rolled back. */
export function isStatementTimeout(error: unknown): boolean {
  return sqlStateOf(error) === QUERY_CANCELED;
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

/** Whether the connection that gave this error of the driver's is of no further use. */
export function spoilsConnection(cause: unknown): boolean {
  const { severity, code } = cause as { severity?: unknown; code?: unknown };
  // pg gives the severity in the server's language, so any other word may mean FATAL.
  if (severity !== 'ERROR' || typeof code !== 'string') return true;
  // A connection to a standby stays read-only even if the address has moved to a new primary.
  return ENDS_SESSION.test(code) || code === READ_ONLY;
}

function mayEndSession(severity: string, code: string): boolean {
  if (severity === 'FATAL' || severity === 'PANIC' || ENDS_SESSION.test(code)) return true;
  // Class XX holds both crashes and extensions' ordinary errors, and the severity may be translated.
  return code.startsWith('XX') && severity !== 'ERROR';
}

/** Translates the failure of a statement that had been sent. */
export function statementError(error: unknown, { inTransaction = false } = {}): PgQueueError {
  if (error instanceof PgQueueError) return error;
  const { severity, code, detail } = error as Record<string, unknown>;
  const isFromServer = typeof severity === 'string' && typeof code === 'string';
  // An error that ends the session may arrive after the commit.
  if (!isFromServer || mayEndSession(severity, code)) return outcomeUnknown(messageOf(error));
  // The SQL function refuse puts our own code in the detail.
  if (detail === 'INVALID_OPTION') return new SqlError(detail, code, messageOf(error));
  // On the pool it means that a failover is under way. A transaction may be read-only on purpose.
  const ours = code === READ_ONLY && !inTransaction ? 'DATABASE_UNAVAILABLE' : 'DATABASE_ERROR';
  return new SqlError(ours, code, `Postgres refused a queue statement: ${messageOf(error)}`);
}

export function cancelledAtDeadline(timeoutMs: number): PgQueueError {
  return new CancelledAtDeadline(timeoutMs);
}

/** What Postgres would answer to text that its encoding lacks, for a statement that was not sent. */
export function untranslatable(functionName: string, problem: string): PgQueueError {
  const message = `Nothing was sent, since the input of ${functionName} has ${problem}`;
  return new SqlError('INVALID_OPTION', UNTRANSLATABLE_CHARACTER, message);
}

/** Rewords an error for a statement that only reads, and so has no outcome to be in doubt about. */
export function readError(error: PgQueueError): PgQueueError {
  if (error instanceof CancelledAtDeadline) {
    const message = `A read took over ${error.timeoutMs} ms, so it was cancelled. ${LOCK_ADVICE}`;
    return new SqlError('WAIT_TIMEOUT', QUERY_CANCELED, message);
  }
  if (isLockTimeout(error)) {
    const message = `A read gave up waiting for a lock. ${LOCK_ADVICE}`;
    return new SqlError('WAIT_TIMEOUT', LOCK_NOT_AVAILABLE, message);
  }
  if (error.code !== 'OUTCOME_UNKNOWN') return error;
  return new PgQueueError(
    'DATABASE_UNAVAILABLE',
    'The connection to Postgres failed during a read, which is safe to repeat.',
  );
}

export function outcomeUnknown(reason: string): PgQueueError {
  return new PgQueueError(
    'OUTCOME_UNKNOWN',
    `The connection to Postgres failed after a statement was sent (${reason}), so its outcome is ` +
      'unknown: it may have committed. Repeat an enqueue only with a "unique" key or an idempotent handler.',
  );
}
