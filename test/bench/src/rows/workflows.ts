import { query, until } from '../../../support/index.js';
import { now } from '../measure.js';
import { QUEUE } from '../sides/side.js';
import { drain } from '../trial/drain.js';
import type { Trial } from '../trial/trial.js';
import { BACKLOG, type Figures, OF_PLAIN_DRAIN, onEach, RATE, type Row } from './row.js';
import { summarise } from './waiting.js';
import { stepping, untilFinished } from './writes.js';

async function messages(trial: Trial): Promise<Figures> {
  const count = trial.enough(20_000, 1600);
  await trial.prepare();
  return untilFinished(trial, await trial.spawn('worker').resumeAll(count, 200), count);
}

async function latency(trial: Trial): Promise<Figures> {
  await trial.prepare();
  return summarise(await trial.spawn('worker').timeResumes(trial.scaled(150, 30)));
}

async function children(trial: Trial): Promise<Figures> {
  const count = trial.scaled(10_000);
  await trial.prepare();
  const startedAt = await trial.spawn('worker').runParent(count, 200);
  await until(async () => (await trial.unfinished()) === 0, { interval: 2 });
  return { rate: (count / (now() - startedAt)) * 1000 };
}

function long(full: number): (trial: Trial) => Promise<Figures> {
  return async (trial) => {
    const steps = trial.scaled(full);
    await trial.prepare();
    const startedAt = await trial.spawn('worker').runLong(steps);
    return { rate: (steps / (now() - startedAt)) * 1000 };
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

async function behindParked(trial: Trial): Promise<Figures> {
  const before = async (): Promise<void> => {
    for (const sql of [park(trial.scaled(1_000_000)), 'VACUUM ANALYZE', 'CHECKPOINT'])
      await query(trial.setup.url, sql);
  };
  // This one job has the count of unfinished jobs leave out those in the background.
  const behind = { count: 1, background: true };
  return drain(trial, { count: trial.enough(BACKLOG), behind, before });
}

export const workflows: Row[] = [
  {
    name: 'compensated-steps',
    runs: { ours: stepping('compensated') },
    lines: [
      {
        work: 'Workflows of five steps, each with a compensation, against steps with none',
        figure: RATE,
        unit: 'steps/s',
        against: ['ours'],
        inRow: 'steps',
        atLeast: 0.75,
      },
    ],
  },
  {
    name: 'messages',
    runs: onEach(['ours', 'dbos'], messages),
    lines: [
      {
        work: 'Start workflows, let each wait for a message, send it and end, 200 at once',
        figure: RATE,
        unit: 'workflows/s',
        against: ['dbos'],
        atLeast: 10,
        batched: true,
      },
    ],
  },
  {
    name: 'message-latency',
    rounds: 2,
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
    runs: onEach(['ours', 'dbos'], children),
    lines: [
      {
        work: 'One parent with 10,000 children',
        figure: RATE,
        unit: 'children/s',
        against: ['dbos'],
        atLeast: 10,
        batched: true,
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
    runs: { ours: behindParked },
    lines: [
      {
        work: 'Drain beside a million parked in the same queue',
        ...OF_PLAIN_DRAIN,
        atLeast: 0.85,
      },
    ],
  },
];
