import type pg from 'pg';
import { databaseWithSchema, session, type TestDatabase } from '../support/index.js';
import { startApp, type TestApp } from '../support/nest-app.js';

export interface Claimed {
  ticket: number;
  ids: string[];
  groups: string[];
}

const BUFFERS = `
  select sum(pg_stat_get_xact_blocks_fetched(oid))::int from pg_class
  where relnamespace = 'pgqueue'::regnamespace`;

/** A worker of the queue "work", driven by hand on one connection, so that its plans stay cached. */
export class ClaimRig {
  private ticket = 0;
  private cursors = '{}';
  private process = 0;

  private constructor(
    readonly db: TestDatabase,
    readonly app: TestApp,
    readonly client: pg.ClientBase,
  ) {}

  static async start(limits: object = {}): Promise<ClaimRig> {
    const db = await databaseWithSchema();
    const app = await startApp(db);
    const { client } = await session(db.directUrl, 'set synchronous_commit = off');
    const rig = new ClaimRig(db, app, client);
    const handler = { kind: 'handler', name: 'work', definition: { limits } };
    rig.process = await rig.value(`select pgqueue.register_process(3600000, 3600000, '{}', $1)`, [
      JSON.stringify([handler]),
    ]);
    return rig;
  }

  async value<Value>(sql: string, values?: unknown[]): Promise<Value> {
    const { rows } = await this.client.query<Value[]>({ text: sql, values, rowMode: 'array' });
    return rows[0]![0]!;
  }

  /** Enqueues `count` jobs in one call. `options` is SQL for the stored options of the job `n`. */
  async enqueue(count: number, options = ''): Promise<void> {
    await this.value(`
      select pgqueue.enqueue_many('work', json_agg(n), jsonb_agg(jsonb_build_object(${options})), null)
      from generate_series(1, ${count}) n`);
  }

  async claim(limit: number): Promise<Claimed> {
    const ticket = ++this.ticket;
    const text = await this.value<string>(
      `select reply from pgqueue.claim_jobs_for($1, $2, 'work', $3, $3, 20, 0, $4, false, 0)`,
      [this.process, ticket, limit, this.cursors],
    );
    const [reply, rows] = JSON.parse(text) as [{ cursors: object }, string[][]];
    this.cursors = JSON.stringify(reply.cursors);
    return { ticket, ids: rows.map((row) => String(row[0])), groups: rows.map((row) => row[5]!) };
  }

  /** Completes a claim's jobs, but for its first `kept`. */
  async complete({ ticket, ids }: Claimed, kept = 0): Promise<void> {
    await this.value('select pgqueue.record_outcomes($1, $2, $3, null, null, $4, null, $5)', [
      this.process,
      [ticket],
      ids.slice(kept),
      kept > 0 ? [] : [ticket],
      [ids.length - kept],
    ]);
  }

  /** Claims and completes `count` jobs, `limit` at a time. */
  async work(count: number, limit: number): Promise<void> {
    for (let left = count, claims = 0; left > 0; claims++) {
      if (claims > 50 + (2 * count) / limit) throw new Error(`${left} jobs were not claimed.`);
      const claimed = await this.claim(Math.min(limit, left));
      await this.complete(claimed);
      left -= claimed.ids.length;
    }
  }

  /** The buffers that a claim of `limit` jobs reads: the median of nine, since one may be a sweep. */
  async cost(limit: number): Promise<number> {
    const costs: number[] = [];
    while (costs.length < 9) {
      await this.client.query('begin');
      const before = await this.value<number>(BUFFERS);
      const claimed = await this.claim(limit);
      costs.push((await this.value<number>(BUFFERS)) - before);
      await this.client.query('commit');
      if (claimed.ids.length < limit) throw new Error(`A claim got ${claimed.ids.length} jobs.`);
      await this.complete(claimed);
    }
    return costs.sort((a, b) => a - b)[4]!;
  }
}
