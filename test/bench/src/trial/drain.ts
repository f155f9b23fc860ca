import { setTimeout as sleep } from 'node:timers/promises';
import type { Backlog, JobShape } from '../agent/jobs.js';
import type { Work } from '../agent/working.js';
import { times } from '../../../support/times.js';
import { now } from '../measure.js';
import type { Agent } from './agent-process.js';
import type { Trial } from './trial.js';

/** A run fails when its side does nothing for this long. */
const STALL_MS = 30_000;

export interface Finish {
  /** The jobs that the database had finished at `endedAt`. */
  finished: number;
  firstAt: number;
  endedAt: number;
  /** The position of the WAL at that time. */
  walBytes: number;
}

const WAL_BYTES = `SELECT pg_current_wal_lsn() - '0/0'`;

const BUSY_BACKENDS = `
  SELECT count(*) FROM pg_stat_activity
  WHERE datname = current_database() AND pid <> pg_backend_pid()
    AND backend_type = 'client backend' AND state = 'active'`;

/** Waits for `count` handler calls, or until `windowMs` after the first. It asks no database. */
export async function awaitCalls(
  workers: Agent[],
  count: number,
  windowMs = Infinity,
): Promise<{ calls: number; firstAt: number }> {
  // One worker knows when it has made the last call; several must be asked often.
  const pause = workers.length === 1 ? 250 : 15;
  for (let [before, movedAt] = [0, now()]; ;) {
    const all = await Promise.all(workers.map((worker) => worker.progress(count, pause)));
    const calls = all.reduce((sum, progress) => sum + progress.calls, 0);
    const firstAt = Math.min(...all.map((progress) => progress.firstAt));
    if (calls >= count || now() - firstAt >= windowMs) return { calls, firstAt };
    if (calls > before) [before, movedAt] = [calls, now()];
    if (now() - movedAt > STALL_MS) throw new Error(`Stalled after ${calls} of ${count} jobs.`);
  }
}

/** Waits until the database has `count` jobs finished, or counts them when the window ends. */
export async function awaitFinish(
  trial: Trial,
  workers: Agent[],
  count: number,
  windowMs?: number,
): Promise<Finish> {
  const { calls, firstAt } = await awaitCalls(workers, count, windowMs);
  for (const calledAt = now(); now() - calledAt < STALL_MS;) {
    // Counting scans the table, so first give the last outcomes a moment to land.
    for (const since = now(); calls >= count && now() - since < 50;) {
      await sleep(2);
      if ((await trial.number(BUSY_BACKENDS)) === 0) break;
    }
    const walBytes = await trial.number(WAL_BYTES);
    // A statement sees the database as it was when it began, however long it then takes.
    const endedAt = now();
    const finished = count - (await trial.unfinished());
    if (calls < count || finished === count) return { finished, firstAt, endedAt, walBytes };
  }
  throw new Error('Every handler ran, but the database still has unfinished jobs.');
}

export interface DrainPlan {
  count: number;
  shape?: JobShape;
  /** Other jobs, enqueued first. */
  behind?: Backlog;
  work?: Partial<Work>;
  processes?: number;
  /** Stops after this long, and counts what is finished. By default, the trial's `drainMs`. */
  windowMs?: number;
  /** Runs between the fill and the start of the workers. */
  before?: () => Promise<unknown>;
}

/** Fills a backlog and times its drain, from the first handler call. */
export async function drain(
  trial: Trial,
  { count, shape, behind, work, processes = 1, windowMs = trial.drainMs, before }: DrainPlan,
): Promise<Record<'rate' | 'seconds' | 'peakMb' | 'walPerJob', number>> {
  await trial.prepare(...(behind ? [behind] : []), { count, ...shape });
  await before?.();
  const workers = await Promise.all(times(processes, () => trial.worker()));
  const walBefore = await trial.number(WAL_BYTES);
  const [{ finished, firstAt, endedAt, walBytes }] = await Promise.all([
    awaitFinish(trial, workers, count, windowMs),
    ...workers.map((worker) => worker.work({ concurrency: 24, ...work })),
  ]);
  return {
    ...trial.drained(finished, endedAt - firstAt),
    peakMb: (await workers[0]!.memory()).peakMb,
    walPerJob: trial.fillWalBytes / count + (walBytes - walBefore) / finished,
  };
}
