import type { Command } from 'commander';
import {
  QueueInsights,
  type RestingSchedule,
  type Schedule,
  ScheduleService,
} from '@pg-queue/queue';
import { withDatabase } from '../connect.js';
import { table } from '../output/format.js';
import type { Output } from '../output/output.js';
import { warnIfStalled } from '../output/queue-warnings.js';

const HEAD = ['NAME', 'QUEUE', 'TICKS', 'ZONE', 'LAST', 'NEXT', 'BOUNDS'];

export function addScheduleCommands(program: Command, output: Output): void {
  program
    .command('schedules')
    .description('list the schedules, with their last and next ticks')
    .argument('[queue]', "only this queue's")
    .action(async (queue: string | undefined, _flags: object, command: Command) => {
      const [all, resting] = await withDatabase(command, ({ database }) =>
        Promise.all([
          new ScheduleService(database).list({ queue }),
          new QueueInsights(database).restingSchedules(),
        ]),
      );
      const rows = [
        ...all.map(rowOf),
        ...resting.filter((one) => queue === undefined || one.queue === queue).map(restingRowOf),
      ];
      output.data(all, rows.length > 0 ? table(HEAD, rows) : ['No schedules.']);
    });

  const schedule = program.command('schedule').description('pause, resume or run one schedule');
  for (const [action, description, done] of [
    ['pause', 'give its ticks no jobs until it is resumed', 'is paused'],
    ['resume', 'end its pause; it goes on with its next tick', 'is not paused'],
  ] as const) {
    schedule
      .command(action)
      .description(description)
      .argument('<name>')
      .action(async (name: string, _flags: object, command: Command) => {
        const changed = await withDatabase(command, ({ database }) =>
          new ScheduleService(database)[action](name),
        );
        output.data({ name, changed }, [`The schedule "${name}" ${done}.`]);
      });
  }

  schedule
    .command('run')
    .description('enqueue its job now, even if it is paused')
    .argument('<name>')
    .action(async (name: string, _flags: object, command: Command) => {
      const job = await withDatabase(command, async ({ admin, database }) => {
        const enqueued = await new ScheduleService(database).runNow(name);
        const { queue, group } = (await admin.getJob(enqueued.id)) ?? {};
        if (queue) warnIfStalled(await admin.stats(queue, group ? { group } : {}), output);
        return enqueued;
      });
      output.data(job, [
        job.duplicate
          ? `Skipped, since job ${job.id} still waits or runs.`
          : `Enqueued job ${job.id}.`,
      ]);
    });
}

const UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 });

function firstCells({
  name,
  queue,
  cron,
  every,
  timeZone,
  lastRunAt,
}: Schedule | RestingSchedule): string[] {
  const last = lastRunAt === null ? '-' : new Date(lastRunAt).toISOString();
  if (cron !== null) return [name, queue, cron, timeZone, last];
  // Not rounded, since 90 minutes are not 2 hours.
  const [unit, size] = UNITS.find(([, size]) => every! % size === 0)!;
  return [name, queue, `every ${every! / size}${unit}`, '-', last];
}

function restingRowOf(schedule: RestingSchedule): string[] {
  return [
    ...firstCells(schedule),
    schedule.paused ? 'paused' : 'not firing: no live process declares it',
    '-',
  ];
}

function rowOf(schedule: Schedule): string[] {
  const { paused, ended, nextRunAt, error = '-', startAt, endAt, limit, runsLeft } = schedule;
  const next = ended ? 'ended' : paused ? 'paused' : (nextRunAt?.toISOString() ?? error);
  const bounds = [
    startAt && `from ${startAt.toISOString()}`,
    endAt && `until ${endAt.toISOString()}`,
    limit && `${runsLeft} of ${limit} left`,
  ];
  return [...firstCells(schedule), next, bounds.filter(Boolean).join(', ') || '-'];
}
