import { setTimeout as sleep } from 'node:timers/promises';
import type { Backlog, JobShape } from '../agent/jobs.js';
import type { Work } from '../agent/working.js';
import { times } from '../../../support/times.js';
import { now } from '../measure.js';
import type { Agent } from './agent-process.js';
import type { Trial } from './trial.js';

/** A run fails when its side does nothing for this long. */
const STALL_MS = 30_000;

/** Seconds since the first handler started, and the handler calls by then. */
export type Timeline = [seconds: number, calls: number][];

export interface Finish {
  /** The jobs that the database had finished at `endedAt`. */
  finished: number;
  firstAt: number;
  endedAt: number;
  timeline: Timeline;
}

const BUSY_BACKENDS = `
  SELECT count(*) FROM pg_stat_activity
  WHERE datname = current_database() AND pid <> pg_backend_pid()
    AND backend_type = 'client backend' AND state = 'active'`;

/** Waits for `count` handler calls, or until `windowMs` after the first. It asks no database. */
export async function awaitCalls(
  workers: Agent[],
  count: number,
  windowMs = Infinity,
): Promise<{ calls: number; firstAt: number; timeline: Timeline }> {
  // One worker knows when it has made the last call; several must be asked often.
  const pause = workers.length === 1 ? 250 : 15;
  const timeline: Timeline = [];
  for (let [before, movedAt] = [0, now()]; ;) {
    const all = await Promise.all(workers.map((worker) => worker.progress(count, pause)));
    const calls = all.reduce((sum, progress) => sum + progress.calls, 0);
    const firstAt = Math.min(...all.map((progress) => progress.firstAt));
    if (calls > 0) timeline.push([(now() - firstAt) / 1000, calls]);
    if (calls >= count || now() - firstAt >= windowMs) return { calls, firstAt, timeline };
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
  const { calls, firstAt, timeline } = await awaitCalls(workers, count, windowMs);
  for (const calledAt = now(); now() - calledAt < STALL_MS;) {
    // Counting scans the table, so first give the last outcomes a moment to land.
    for (const since = now(); calls >= count && now() - since < 50;) {
      await sleep(2);
      if ((await trial.number(BUSY_BACKENDS)) === 0) break;
    }
    // A statement sees the database as it was when it began, however long it then takes.
    const endedAt = now();
    const finished = count - (await trial.unfinished());
    if (calls < count || finished === count) return { finished, firstAt, endedAt, timeline };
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
  /** Stops after this long, and counts what is finished. */
  windowMs?: number;
  /** Runs between the fill and the start of the workers. */
  before?: () => Promise<unknown>;
}

/** Fills a backlog and times its drain, from the first handler call. */
export async function drain(
  trial: Trial,
  { count, shape, behind, work, processes = 1, windowMs, before }: DrainPlan,
): Promise<{ rate: number; peakMb: number; walPerJob: number; timeline: Timeline }> {
  await trial.prepare(...(behind ? [behind] : []), { count, ...shape });
  await before?.();
  const workers = await Promise.all(times(processes, () => trial.worker()));
  const walBefore = await trial.server.walBytes();
  const [{ finished, firstAt, endedAt, timeline }] = await Promise.all([
    awaitFinish(trial, workers, count, windowMs),
    ...workers.map((worker) => worker.work({ concurrency: 24, ...work })),
  ]);
  const wal = (await trial.server.walBytes()) - walBefore;
  return {
    rate: (finished / (endedAt - firstAt)) * 1000,
    peakMb: (await workers[0]!.memory()).peakMb,
    walPerJob: trial.fillWalBytes / count + wal / finished,
    timeline,
  };
}
