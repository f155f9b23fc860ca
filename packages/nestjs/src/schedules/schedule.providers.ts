import type { Provider } from '@nestjs/common';
import { QueueEngine, Scheduler, ScheduleService } from '../../../queue/src/index.js';
import { JobScheduleExplorer } from './job-schedule.explorer.js';

function createScheduleService(engine: QueueEngine): ScheduleService {
  const { loop } = new Scheduler(engine);
  engine.addService(loop);
  return new ScheduleService(engine.database, () => loop.trigger());
}

export const SCHEDULE_PROVIDERS: Provider[] = [
  JobScheduleExplorer,
  { provide: ScheduleService, useFactory: createScheduleService, inject: [QueueEngine] },
];
