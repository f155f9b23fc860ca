import { invalidOption, MAX_DURATION_MS } from '@pg-queue/common';
import type { HitRecord, SharedValues } from '@pg-queue/queue';

const MAX_LIMIT = 2 ** 30;

/**
 * A `storage` for `@nestjs/throttler` that counts over all processes, by the rules of its built-in one.
 * While Postgres is away, each process goes on counting by itself.
 */
export class PgThrottlerStorage {
  constructor(private readonly values: SharedValues) {
    if (!values?.hits)
      throw invalidOption(
        'The argument of PgThrottlerStorage',
        'the injected SharedValues',
        values,
      );
  }

  /** Counts one hit. The throttler's guard calls it. */
  async increment(
    key: string,
    ttl: number,
    limit: number,
    blockDuration: number,
    throttlerName: string,
  ): Promise<HitRecord> {
    return this.values.hits.count(JSON.stringify([throttlerName, key]), {
      limit: Math.floor(within(limit, MAX_LIMIT, 'limit')),
      ttlMs: Math.ceil(within(ttl, MAX_DURATION_MS, 'ttl')),
      blockMs: Math.ceil(within(blockDuration, MAX_DURATION_MS, 'blockDuration')),
    });
  }
}

/** The throttler takes any number, `Infinity` included, and one bad one must not fail a shared statement. */
function within(given: number, most: number, name: string): number {
  if (Number.isNaN(Number(given)))
    throw invalidOption(`The throttler's ${name}`, 'a number', given);
  return Math.min(Math.max(given, 0), most);
}
