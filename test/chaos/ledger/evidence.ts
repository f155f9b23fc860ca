import type { Server } from '../stage/server.js';
import type { Payload, Stamped } from './entries.js';
import { readLedger } from './ledger.js';

/** The app's own tables. They have no constraints, so that a doubled write shows. */
export const APP_TABLES = `
  create table orders (call text not null);
  create table receipts (job_id text not null, name text not null, run text not null)`;

export const CHECK = 'select invariant, job_id, detail from pgqueue.check() limit 10';

/** What the queue says of a job at the end, through its public view. */
export interface FinalJob {
  id: string;
  queue: string;
  state: string;
  payload: Partial<Payload>;
  attempt: number;
  /** The run whose outcome it accepted. */
  result: string | null;
  errors: { attempt: number; message: string; code?: string }[];
  tick: string | null;
}

export interface Receipt {
  id: string;
  name: string;
  run: string;
}

/** All that a run leaves behind. */
export interface Evidence {
  entries: Stamped[];
  jobs: FinalJob[];
  /** The jobs of `@OnJobDead`, each with the id of the job that died. */
  deathReports: { of: string; state: string }[];
  /** The calls whose transactions committed. */
  orders: string[];
  receipts: Receipt[];
  serverLog: string;
  /** What `pgqueue.check()` gave each time, under the faults and at the end. */
  checks: object[][];
}

export async function collectEvidence(
  db: Server,
  folder: string,
  checks: object[][],
): Promise<Evidence> {
  const orders = await db.query<{ call: string }>('select call from orders');
  return {
    orders: orders.map((order) => order.call),
    receipts: await db.query('select job_id as id, name, run from receipts'),
    jobs: await db.query(
      `select id, queue, state, payload, attempt, result, errors, meta ->> 'tick' as tick
       from pgqueue.jobs where queue not like 'dead:%'`,
    ),
    deathReports: await db.query(
      `select payload #>> '{job,id}' as of, state from pgqueue.jobs where queue like 'dead:%'`,
    ),
    entries: readLedger(folder),
    serverLog: db.log(),
    checks: [...checks, await db.query(CHECK)],
  };
}
