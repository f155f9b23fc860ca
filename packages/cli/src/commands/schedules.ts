import type { Command } from 'commander';
import type { RestingSchedule, Schedule } from '@pg-queue/queue';
import type { Cli } from '../cli.js';
import { withStamp } from '../input.js';
import { notes, table } from '../output/format.js';
import { warnIfStalled } from '../output/output.js';

const HEAD = ['NAME', 'QUEUE', 'TICKS', 'ZONE', 'LAST', 'NEXT', 'BOUNDS', 'STAMP'];
const UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 });

export function addScheduleCommands(cli: Cli): void {
  const { output } = cli;
  cli
    .command('schedules [queue]', 'list the schedules, with their last and next ticks')
    .action(async (queue?: string) => {
      const { schedules, insights } = await cli.connect();
      const [all, resting] = await Promise.all([
        schedules.list({ queue }),
        insights.restingSchedules(),
      ]);
      const shown = [...all, ...resting.filter((one) => (queue ?? one.queue) === one.queue)];
      output.data(all, table(HEAD, shown.map(rowOf), 'No schedules.'));
    });

  const schedule = cli.command('schedule', 'pause, resume or run one schedule');
  const control = (verb: string, description: string): Command =>
    withStamp(schedule.command(`${verb} <name>`).description(description), 'schedules');

  control('pause', 'give its ticks no jobs until it is resumed').action(
    async (name: string, seen: object) => {
      const changed = await (await cli.connect()).schedules.pause(name, seen);
      output.data({ name, changed }, [`The schedule "${name}" is paused.`]);
    },
  );

  control('resume', 'end its pause; it goes on with its next tick').action(
    async (name: string, seen: object) => {
      const { schedules, insights } = await cli.connect();
      const changed = await schedules.resume(name, seen);
      const resumed = (await schedules.list()).find((one) => one.name === name);
      if (resumed) await warnIfStalled(resumed, insights, output);
      else output.note('warning: It fires only once its app runs.');
      output.data({ name, changed }, [`The schedule "${name}" is not paused.`]);
    },
  );

  control('run', 'enqueue its job now, even if it is paused').action(
    async (name: string, seen: object) => {
      const { admin, schedules, insights } = await cli.connect();
      const enqueued = await schedules.runNow(name, seen);
      const { id, duplicate } = enqueued;
      const job = await admin.getJob(id);
      if (job) await warnIfStalled(job, insights, output);
      output.data(enqueued, [
        duplicate ? `Skipped, since job ${id} still waits or runs.` : `Enqueued job ${id}.`,
      ]);
    },
  );
}

function rowOf(schedule: Schedule | RestingSchedule): string[] {
  const { name, queue, cron, every, timeZone, lastRunAt, paused, stamp } = schedule;
  const {
    ended,
    nextRunAt,
    error = '-',
    startAt,
    endAt,
    limit,
    runsLeft,
  } = schedule as Partial<Schedule>;
  // Not rounded, since 90 minutes are not 2 hours.
  const [unit, size] = UNITS.find(([, size]) => (every ?? 0) % size === 0)!;
  const ticks = cron === null ? [`every ${every! / size}${unit}`, '-'] : [cron, timeZone];
  const last = lastRunAt === null ? '-' : new Date(lastRunAt).toISOString();
  const tick =
    nextRunAt === undefined ? 'not firing: no live process declares it' : nextRunAt?.toISOString();
  const next = ended ? 'ended' : paused ? 'paused' : (tick ?? error);
  const bounds = notes(
    startAt && `from ${startAt.toISOString()}`,
    endAt && `until ${endAt.toISOString()}`,
    limit && `${runsLeft} of ${limit} left`,
  );
  return [name, queue, ...ticks, last, next, bounds || '-', stamp];
}
