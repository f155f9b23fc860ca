export { JobSchedule, type JobScheduleOptions } from './job-schedule.decorator.js';
export type { MissedTicks, Overlap, ScheduleOptions } from './schedule-options.js';
export {
  type ScheduleDefinition,
  type ScheduleListOptions,
  ScheduleService,
} from './schedule-service.js';
export type { Schedule } from './schedule.js';
