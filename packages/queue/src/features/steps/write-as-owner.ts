import type { Executor } from '@pg-queue/common';
import { type Attempt, notOwned } from '../../run/ownership/attempt.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import type { SqlFunction } from '../../store/calls/sql-function.js';

/** The arguments by which a SQL function checks that an attempt still owns its job. */
type Proof = Record<'process' | 'ticket' | 'id', unknown>;

/** Calls a function whose first arguments are the proof of ownership, and throws if it is refused. */
export async function writeAsOwner<Arguments extends Proof>(
  { attempt, database, via }: { attempt: Attempt; database: QueueDatabase; via?: Executor },
  called: SqlFunction<Arguments, boolean>,
  args: Omit<Arguments, keyof Proof>,
): Promise<void> {
  const { term, ticket } = attempt.claim;
  const proven = { ...args, process: term.processId, ticket, id: attempt.id } as Arguments;
  if (!(await database.call(called, proven, { via }))) throw notOwned(attempt);
}
