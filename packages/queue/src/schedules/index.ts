export {
  checkSchedule,
  type MissedTicks,
  scheduleFor,
  scheduleName,
  type ScheduleOptions,
  type StoredSchedule,
  withEscapedPayload,
} from './schedule-options.js';
export {
  type Schedule,
  type ScheduleDefinition,
  type ScheduleListOptions,
  ScheduleService,
} from './schedule-service.js';
export { Scheduler } from './scheduler.js';
