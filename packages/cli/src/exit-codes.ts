import { CommanderError } from 'commander';
import { PgQueueError, type PgQueueErrorCode } from '@pg-queue/common';

/** What the process exits with, when not with 0. */
export const EXIT = { failed: 1, badInput: 2, unhealthy: 3, interrupted: 130 };

const BAD_INPUT: readonly PgQueueErrorCode[] = [
  'INVALID_NAME',
  'INVALID_OPTION',
  'INVALID_PAYLOAD',
  'PAYLOAD_TOO_LARGE',
];

export function exitCodeFor(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.badInput;
  const isBadInput = error instanceof PgQueueError && BAD_INPUT.includes(error.code);
  return isBadInput ? EXIT.badInput : EXIT.failed;
}

/** The error for arguments that make no sense together. */
export function badUsage(message: string): PgQueueError {
  return new PgQueueError('INVALID_OPTION', message);
}
