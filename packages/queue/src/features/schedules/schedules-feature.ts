import type { AppMethods } from '../../model/app-methods.js';
import type { BackgroundService, Core, Discovered, Feature } from '../../run/feature.js';
import { findSchedules } from './find-schedules.js';
import { ScheduleService } from './schedule-service.js';
import { Scheduler } from './scheduler.js';

/** Jobs at the ticks of a cron expression or an interval. */
export class SchedulesFeature implements Feature {
  static readonly provides = [ScheduleService];
  readonly services: object[];
  readonly workLoops: BackgroundService[];

  constructor(private readonly core: Core) {
    const { loop } = new Scheduler(core);
    this.workLoops = [loop];
    this.services = [new ScheduleService(core.database, () => loop.trigger(), core.enqueuer)];
  }

  async discover(methods: AppMethods): Promise<Discovered> {
    return { declarations: await findSchedules(methods, this.core.database.charset) };
  }
}
