import { PgQueueError } from '@pg-queue/common';
import type { SqlFunction } from '../calls/sql-function.js';

export function noDatabase(): never {
  throw new PgQueueError(
    'DATABASE_UNAVAILABLE',
    'This call needs a database. Use PgQueueTestingModule.forRoot({ database: true }).',
  );
}

/** What stands in for SQL functions, typed by their declarations. An answer runs in one go, as a statement does. */
export class Answers {
  private readonly byName = new Map<string, (args: never) => unknown>();

  /** `fallback` is asked for whatever has no answer here. */
  constructor(private readonly fallback?: Answers) {}

  answer<Called extends SqlFunction>(called: Called, answer: NonNullable<Called['~types']>): void {
    this.byName.set(called.name, answer);
  }

  call<Arguments, Reply>(called: SqlFunction<Arguments, Reply>, args: NoInfer<Arguments>): Reply {
    const answer = this.byName.get(called.name);
    if (answer) return answer(args as never) as Reply;
    return this.fallback ? this.fallback.call(called, args) : noDatabase();
  }
}
