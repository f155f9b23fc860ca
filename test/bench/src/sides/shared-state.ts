import { Keyv } from 'keyv';
import pg from 'pg';
import { libraryOf } from './catalog.js';
import type { Setup } from './side.js';

// Imported on demand, so that a process holds only the library that it measures.

const HOUR = 3_600_000;
/** No key reaches it, so every hit is counted and written. */
const LIMIT = 1e9;

/** A peer on Postgres is tried with pg's default pool, and with a connection for each caller. */
const poolSizeOf = ({ side }: Setup): number => (side.endsWith('-32') ? 32 : 10);
const poolOf = (setup: Setup): pg.Pool =>
  new pg.Pool({ connectionString: setup.url, max: poolSizeOf(setup) });

async function ours(setup: Setup) {
  const { Locks, SharedValues } = await import('nestjs-pg-queue');
  const app = await (await import('./ours.js')).boot(setup);
  return { values: app.get(SharedValues), locks: app.get(Locks) };
}

async function keyvStoreOf(setup: Setup): Promise<object> {
  if (libraryOf(setup.side) === 'ours') {
    const { PgKeyvStore } = await import('nestjs-pg-queue/keyv');
    return new PgKeyvStore((await ours(setup)).values);
  }
  if (setup.redisPort) {
    const { default: KeyvRedis } = await import('@keyv/redis');
    return new KeyvRedis(`redis://127.0.0.1:${setup.redisPort}`);
  }
  const { KeyvPostgres } = await import('@keyv/postgres');
  const useUnloggedTable = setup.side.includes('unlogged');
  return new KeyvPostgres({ uri: setup.url, useUnloggedTable, max: poolSizeOf(setup) });
}

export async function openValues(setup: Setup): Promise<{
  set(key: string, value: object): Promise<unknown>;
  get(key: string): Promise<unknown>;
}> {
  if (setup.side !== 'ours')
    return new Keyv({ store: await keyvStoreOf(setup), ttl: HOUR, throwOnErrors: true });
  const { values } = await ours(setup);
  return {
    set: (key, value) => values.set(key, value, { ttl: HOUR }),
    get: (key) => values.get(key),
  };
}

/** Gives what counts one hit of a key, and resolves to its count. */
export async function openThrottler(setup: Setup): Promise<(key: string) => Promise<number>> {
  if (libraryOf(setup.side) === 'pg') {
    const { RateLimiterPostgres } = await import('rate-limiter-flexible');
    const options = { storeClient: poolOf(setup), points: LIMIT, duration: HOUR / 1000 };
    const limiter = await new Promise<InstanceType<typeof RateLimiterPostgres>>((resolve) => {
      const made = new RateLimiterPostgres(options, () => resolve(made));
    });
    return async (key) => (await limiter.consume(key)).consumedPoints;
  }
  const storage = setup.redisPort
    ? new (await import('@nest-lab/throttler-storage-redis')).ThrottlerStorageRedisService({
        host: '127.0.0.1',
        port: setup.redisPort,
        enableAutoPipelining: setup.side.includes('pipelined'),
      })
    : new (await import('nestjs-pg-queue/throttler')).PgThrottlerStorage(
        (await ours(setup)).values,
      );
  return async (key) => (await storage.increment(key, HOUR, LIMIT, HOUR, 'default')).totalHits;
}

export type RunLocked = (key: string, work: () => unknown) => Promise<unknown>;

export async function openLocks(setup: Setup): Promise<RunLocked> {
  if (setup.side === 'ours') {
    const { locks } = await ours(setup);
    return (key, work) => locks.run(key, work);
  }
  const pool = poolOf(setup);
  const lock = { name: 'lock', text: 'SELECT pg_advisory_xact_lock(hashtextextended($1, 0))' };
  return async (key, work) => {
    const client = await pool.connect();
    await client.query('BEGIN');
    await client.query({ ...lock, values: [key] });
    await work();
    await client.query('COMMIT');
    client.release();
  };
}
