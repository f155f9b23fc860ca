import { type Duration, MethodMetadata, record } from '@pg-queue/common';
import {
  type CheckedSchedule,
  checkSchedule,
  scheduleName,
  type ScheduleOptions,
} from './schedule-options.js';

/** Options of `@JobSchedule`. */
export interface JobScheduleOptions extends ScheduleOptions {
  /** Identifies the schedule across deployments. Default: `queue` or `queue:kind`, then `queue#2` and so on. */
  name?: string;
}

export interface JobScheduleEntry {
  name: string | undefined;
  schedule: CheckedSchedule;
}

export const JOB_SCHEDULES = new MethodMetadata<JobScheduleEntry>('JobSchedule');

/**
 * Beside a `@JobHandler`, enqueues one job for each tick of `cron`, for the whole cluster.
 * It takes five fields, or six with seconds first.
 */
export function JobSchedule(cron: string, options?: JobScheduleOptions): MethodDecorator;
/** The same for an interval: `@JobSchedule({ every: '90m' })`. */
export function JobSchedule(options: JobScheduleOptions & { every: Duration }): MethodDecorator;
export function JobSchedule(first: unknown, second?: unknown): MethodDecorator {
  const hasNoCron = typeof first === 'object' && second === undefined;
  const [cron, options = {}] = hasNoCron ? [undefined, first] : [first, second];
  const { name, ...rest } = record(options, 'The options of @JobSchedule');
  const entry = {
    name: name === undefined ? undefined : scheduleName(name, '@JobSchedule.name'),
    schedule: checkSchedule(cron, rest, '@JobSchedule'),
  };
  return (target, key) => JOB_SCHEDULES.add(target, key, entry);
}
