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

/** The options of a call that takes one thing and options. As a callback of `map`, it has none. */
export function lastOptions<Options>(
  rest: readonly [Options?],
  call: string,
  takes: string,
): Options | undefined {
  const isFromMap = typeof rest[0] === 'number';
  refuseExtra(isFromMap ? rest : rest.slice(1), call, takes);
  return isFromMap ? undefined : rest[0];
}
