import { PgQueueError } from '../error.js';

/**
 * Refuses arguments beyond those that a call takes, such as a `{ manager }` that it would ignore.
 * The index and the list that `map` and `forEach` pass to their callback are no mistake.
 */
export function refuseExtra(extra: readonly unknown[], call: string, takes: string): void {
  if (extra.length === 0 || extra.every((value) => value === undefined)) return;
  if (extra.length === 2 && Number.isInteger(extra[0]) && Array.isArray(extra[1])) return;
  throw new PgQueueError('INVALID_OPTION', `${call} got too many arguments. It takes ${takes}.`);
}
