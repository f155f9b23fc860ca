import { setTimeout as sleep } from 'node:timers/promises';
import { query, until } from '../../../support/index.js';
import { now } from '../measure.js';
import { QUEUE } from '../sides/side.js';
import { drain } from '../trial/drain.js';
import type { Trial } from '../trial/trial.js';
import { type Figures, OF_PLAIN_DRAIN, onEach, RATE, type Row } from './row.js';
import { summarise } from './waiting.js';

async function rateFrom(trial: Trial, startedAt: number, count: number): Promise<Figures> {
  await until(async () => (await trial.unfinished()) === 0, { interval: 2 });
  return { rate: count / ((now() - startedAt) / 1000) };
}

async function messages(trial: Trial): Promise<Figures> {
  const count = trial.scaled(3000);
  await trial.prepare();
  return rateFrom(trial, await trial.spawn('worker').resumeAll(count, 200), count);
}

async function latency(trial: Trial): Promise<Figures> {
  await trial.prepare();
  return summarise(await trial.spawn('worker').timeResumes(trial.scaled(150, 30)));
}

function children(full: number): (trial: Trial) => Promise<Figures> {
  return async (trial) => {
    const count = trial.scaled(full);
    await trial.prepare();
    return rateFrom(trial, await trial.spawn('worker').runParent(count, 200), count);
  };
}

function long(full: number): (trial: Trial) => Promise<Figures> {
  return async (trial) => {
    const steps = trial.scaled(full);
    await trial.prepare();
    return rateFrom(trial, await trial.spawn('worker').runLong(steps), steps);
  };
}

/** The rows that so many receives leave, half of them with a timeout. Running them would take minutes. */
const park = (count: number): string => `
  WITH parked AS (
    INSERT INTO pgqueue.job (queue, queue_hash, created_at, run_at, gate, parked, has_steps, payload, payload_bytes)
    SELECT '${QUEUE}', pgqueue.hash_of('${QUEUE}'), now(), CASE WHEN n % 2 = 0 THEN now() + interval '3 days' ELSE 'infinity' END,
      CASE WHEN n % 2 = 1 THEN 'wait' END, true, true, '{"background":true}', 19
    FROM generate_series(1, ${count}) n
    RETURNING id, queue, run_at
  )
  INSERT INTO pgqueue.wait (job_id, name, queue, message_names, timeout_at)
  SELECT id, 'go', queue, '{go}', nullif(run_at, 'infinity') FROM parked`;

const BUFFERS = `SELECT blks_hit + blks_read FROM pg_stat_database WHERE datname = current_database()`;
const IDLE_SECONDS = 10;

async function behindParked(trial: Trial): Promise<Figures> {
  const before = async (): Promise<void> => {
    for (const sql of [park(trial.scaled(1_000_000)), 'VACUUM ANALYZE', 'CHECKPOINT'])
      await query(trial.setup.url, sql);
  };
  // This one job has the count of unfinished jobs leave out those in the background.
  const behind = { count: 1, background: true };
  return drain(trial, { count: trial.scaled(200_000), behind, before, windowMs: 20_000 });
}

function idle(parked: number): (trial: Trial) => Promise<Figures> {
  return async (trial) => {
    await trial.prepare();
    for (const sql of [park(trial.scaled(parked, 0)), 'VACUUM ANALYZE'])
      await query(trial.setup.url, sql);
    await trial.worker({ concurrency: 10 });
    // Backends report what the boot read up to ten seconds late.
    await sleep(13_000);
    const before = await trial.number(BUFFERS);
    await sleep(IDLE_SECONDS * 1000);
    return { buffers: ((await trial.number(BUFFERS)) - before) / IDLE_SECONDS };
  };
}

export const workflows: Row[] = [
  {
    name: 'messages',
    runs: onEach(['ours', 'dbos'], messages),
    lines: [
      {
        work: 'Start 3,000 workflows, let each wait for a message, send it and end, 200 at once',
        figure: RATE,
        unit: 'workflows/s',
        against: ['dbos'],
        atLeast: 10,
      },
    ],
  },
  {
    name: 'message-latency',
    runs: onEach(['ours', 'dbos'], latency),
    lines: [
      {
        work: 'From `sendTo` to the resumed handler, median',
        figure: 'median',
        unit: 'ms',
        against: ['dbos'],
        atMost: 1,
      },
    ],
  },
  {
    name: 'children',
    runs: { ...onEach(['ours', 'dbos'], children(10_000)), 'ours-tenfold': children(100_000) },
    lines: [
      {
        work: 'A parent with 10,000 children',
        figure: RATE,
        unit: 'children/s',
        against: ['dbos'],
        atLeast: 10,
      },
      {
        work: 'With 100,000, against 10,000',
        figure: RATE,
        unit: 'children/s',
        side: 'ours-tenfold',
        against: ['ours'],
        atLeast: 0.8,
      },
    ],
  },
  {
    name: 'long-workflow',
    runs: { ours: long(100), 'ours-tenfold': long(1000) },
    lines: [
      {
        work: 'One workflow of 1,000 steps with a sleep of 5 ms after each, against one of 100',
        figure: RATE,
        unit: 'steps/s',
        side: 'ours-tenfold',
        against: ['ours'],
        atLeast: 0.8,
      },
    ],
  },
  {
    name: 'parked',
    rounds: 1,
    runs: { ours: behindParked },
    lines: [
      {
        work: 'Drain 200,000 jobs beside a million parked in the same queue',
        ...OF_PLAIN_DRAIN,
        atLeast: 0.85,
      },
    ],
  },
  {
    name: 'parked-idle',
    rounds: 1,
    runs: { ours: idle(1_000_000), 'ours-none-parked': idle(0) },
    lines: [
      {
        work: 'Pages that an idle worker reads with a million parked, against none',
        figure: 'buffers',
        unit: 'pages/s',
        against: ['ours-none-parked'],
      },
    ],
  },
];
