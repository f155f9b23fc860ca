import type pg from 'pg';
import { query } from '../../../support/index.js';
import { times } from '../../../support/times.js';
import { now, timed } from '../measure.js';
import { BARE_TABLE } from '../sides/bare-table.js';
import { GENERIC_GRAPHILE } from '../sides/catalog.js';
import { QUEUE } from '../sides/side.js';
import type { Trial } from '../trial/trial.js';
import { JOBS_PER_SECOND, onEach, type Figures, type Row } from './row.js';

const ENQUEUE = {
  ours: `pgqueue.enqueue('${QUEUE}', json_build_object('n', n),
    json_build_object('delay', '1h', 'unique', 'key-' || n))`,
  graphile: `graphile_worker.add_job('${QUEUE}', json_build_object('n', n),
    run_at => now() + interval '1 h', job_key => 'key-' || n, job_key_mode => 'unsafe_dedupe')`,
};

const OUR_READER = {
  read: `SELECT * FROM pgqueue.read_jobs('${QUEUE}', '30 s', 10)`,
  complete: 'SELECT pgqueue.complete_job($1)',
  completed: `SELECT count(*) FROM pgqueue.jobs WHERE state = 'completed'`,
};

async function enqueueForEachRow(trial: Trial): Promise<Figures> {
  const count = trial.scaled(20_000);
  await trial.prepare();
  const caller = await trial.connect();
  const call = trial.library === 'ours' ? ENQUEUE.ours : ENQUEUE.graphile;
  const ms = await timed(() =>
    caller.query(`SELECT count(${call}) FROM generate_series(1, ${count}) n`),
  );
  return { rate: (count / ms) * 1000 };
}

async function readTenAtOnce(trial: Trial): Promise<Figures> {
  const count = trial.enough(100_000);
  const isOurs = trial.library === 'ours';
  const sql = isOurs ? OUR_READER : BARE_TABLE;
  await trial.prepare(...(isOurs ? [{ count }] : []));
  if (!isOurs) {
    await query(trial.setup.url, BARE_TABLE.create);
    await query(trial.setup.url, BARE_TABLE.fill, [count]);
    await query(trial.setup.url, 'VACUUM ANALYZE');
    await query(trial.setup.url, 'CHECKPOINT');
  }

  const readers = await Promise.all(times(4, () => trial.connect()));
  const startedAt = now();
  let read = 0;
  const work = async (reader: pg.Client): Promise<void> => {
    while (now() - startedAt < trial.drainMs) {
      const receipts = (await reader.query<{ receipt: string }>(sql.read)).rows.map(
        (row) => row.receipt,
      );
      if (receipts.length === 0) return;
      read += receipts.length;
      if (trial.side === 'ours-list')
        await reader.query('SELECT pgqueue.complete_jobs($1)', [receipts]);
      else for (const receipt of receipts) await reader.query(sql.complete, [receipt]);
    }
  };
  await Promise.all(readers.map(work));
  const ms = now() - startedAt;
  const completed = await trial.number(sql.completed);
  if (completed !== read) throw new Error(`The readers completed ${completed} of ${read} jobs.`);
  return trial.drained(completed, ms);
}

export const sql: Row[] = [
  {
    name: 'sql-enqueue',
    rounds: 3,
    runs: onEach(['ours', GENERIC_GRAPHILE], enqueueForEachRow),
    lines: [
      {
        work: '`pgqueue.enqueue` with `delay` and `unique`, for each of 20,000 rows',
        ...JOBS_PER_SECOND,
        against: [GENERIC_GRAPHILE],
        atLeast: 1.2,
      },
    ],
  },
  {
    name: 'sql-readers',
    rounds: 2,
    runs: onEach(['ours', 'ours-list', 'pg-table'], readTenAtOnce),
    lines: [
      {
        work: 'Four SQL readers take ten jobs at a time, and complete each',
        ...JOBS_PER_SECOND,
        against: ['pg-table'],
        atLeast: 0.9,
      },
      {
        work: 'The same, completing the ten with `complete_jobs`',
        ...JOBS_PER_SECOND,
        side: 'ours-list',
        against: ['pg-table'],
        batched: true,
      },
    ],
  },
];
