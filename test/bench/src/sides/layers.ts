import type { PgQueueOptions } from 'nestjs-pg-queue';
import pg from 'pg';
import type { Setup } from './side.js';

export const LAYERS = ['pg', 'prisma', 'kysely', 'drizzle'] as const;
export type LayerName = 'typeorm' | (typeof LAYERS)[number];

/** A data layer on a pool of 10, set up as the manual has it. */
export interface Layer<Tx extends object = object> {
  options(): Promise<PgQueueOptions>;
  transaction(work: (tx: Tx) => Promise<unknown>): Promise<unknown>;
  /** Runs a statement whose only parameter is `$1`. */
  run(tx: Tx, sql: string, value: number): Promise<unknown>;
}

interface Prisma {
  $transaction<T>(work: (tx: Prisma) => Promise<T>, options?: object): Promise<T>;
  $queryRawUnsafe(sql: string, ...values: unknown[]): Promise<unknown>;
}

const poolOf = (connectionString: string): pg.Pool => new pg.Pool({ connectionString });
const ourPoolOf = async (connectionString: string): Promise<pg.Pool> =>
  new (await import('nestjs-pg-queue')).PgQueuePool({ connectionString });
const layer = <Tx extends object>(given: Layer<Tx>): Layer => given as Layer;

// Imported on demand, so that a process holds only the library that it measures.
const OPENERS: Record<LayerName, (url: string) => Promise<Layer> | Layer> = {
  async typeorm(url) {
    const { DataSource } = await import('typeorm');
    const dataSource = await new DataSource({ type: 'postgres', url }).initialize();
    return layer<typeof dataSource.manager>({
      options: () => Promise.resolve({ dataSource }),
      transaction: (work) => dataSource.transaction(work),
      run: (tx, sql, value) => tx.query(sql, [value]),
    });
  },
  pg(url) {
    const connection = poolOf(url);
    return layer<pg.PoolClient>({
      options: () => Promise.resolve({ connection }),
      async transaction(work) {
        const client = await connection.connect();
        await client.query('BEGIN');
        await work(client);
        await client.query('COMMIT');
        client.release();
      },
      run: (tx, sql, value) => tx.query(sql, [value]),
    });
  },
  async prisma(url) {
    // launch.js generates it.
    const generated = new URL('../../../prisma/generated/client.ts', import.meta.url).href;
    const { PrismaClient } = (await import(generated)) as {
      PrismaClient: new (options: object) => Prisma;
    };
    const { PrismaPg } = await import('@prisma/adapter-pg');
    const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
    return layer<Prisma>({
      options: async () => ({
        connection: url,
        dataLayer: (await import('nestjs-pg-queue/prisma')).prismaLayer(prisma),
      }),
      transaction: (work) => prisma.$transaction(work, { maxWait: 60_000 }),
      run: (tx, sql, value) => tx.$queryRawUnsafe(sql, value),
    });
  },
  async kysely(url) {
    const { CompiledQuery, Kysely, PostgresDialect } = await import('kysely');
    const pool = await ourPoolOf(url);
    const db = new Kysely({ dialect: new PostgresDialect({ pool }) });
    return layer<typeof db>({
      options: async () => ({
        connection: pool,
        dataLayer: (await import('nestjs-pg-queue/kysely')).kyselyLayer(db),
      }),
      transaction: (work) => db.transaction().execute(work),
      run: (tx, sql, value) => tx.executeQuery(CompiledQuery.raw(sql, [value])),
    });
  },
  async drizzle(url) {
    const { sql } = await import('drizzle-orm');
    const pool = await ourPoolOf(url);
    const db = (await import('drizzle-orm/node-postgres')).drizzle(pool);
    return layer<Pick<typeof db, 'execute'>>({
      options: async () => ({
        connection: pool,
        dataLayer: (await import('nestjs-pg-queue/drizzle')).drizzleLayer(db),
      }),
      transaction: (work) => db.transaction(work),
      async run(tx, text, value) {
        const [before, after] = text.split('$1') as [string, string];
        return tx.execute(sql`${sql.raw(before)}${value}${sql.raw(after)}`);
      },
    });
  },
};

let opened: Promise<Layer> | Layer | undefined;

/** The process's one instance of the layer that `setup` names. */
export async function layerOf({ layer: name = 'typeorm', url }: Setup): Promise<Layer> {
  return (opened ??= OPENERS[name](url));
}
