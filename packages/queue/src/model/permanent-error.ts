import { PgQueueError } from '@pg-queue/common';

/** Thrown by a handler, it makes the job dead at once, with no retries. */
export class PermanentError extends PgQueueError {
  override name = 'PermanentError';

  constructor(message: string, options?: ErrorOptions) {
    super('PERMANENT_FAILURE', message, options);
  }
}
