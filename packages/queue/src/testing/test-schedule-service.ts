import type { CallerTransaction } from '@pg-queue/common';
import type { EnqueueReply } from '../enqueue/calls.js';
import { ScheduleService } from '../features/schedules/schedule-service.js';
import type { Declaration } from '../model/declaration.js';
import type { Core } from '../run/feature.js';
import { realNow } from '../store/memory/clock.js';
import { declaredSchedules, enqueueTicks, type NamedSchedule } from './schedule-ticks.js';

/** A test's app stores none of its decorators' schedules, which must not fire by themselves. This stands in for their rows. */
export class TestScheduleService extends ScheduleService {
  private readonly paused = new Set<string>();

  constructor(
    private readonly core: Pick<Core, 'database' | 'enqueuer'>,
    private readonly declarations: () => Promise<readonly Declaration[]>,
  ) {
    super(core.database, undefined, core.enqueuer);
  }

  /** The decorators' schedules that are not paused. */
  async ticking(): Promise<NamedSchedule[]> {
    return declaredSchedules(await this.declarations()).filter(
      ({ name }) => !this.paused.has(name),
    );
  }

  forgetPauses(): void {
    this.paused.clear();
  }

  protected override async storePause(
    name: string,
    paused: boolean,
    via?: CallerTransaction,
  ): Promise<boolean | null> {
    if (!(await this.declared(name))) return super.storePause(name, paused, via);
    if (!paused) return this.paused.delete(name);
    const wasPaused = this.paused.has(name);
    this.paused.add(name);
    return !wasPaused;
  }

  protected override async enqueueNow(
    name: string,
    via?: CallerTransaction,
  ): Promise<EnqueueReply | null> {
    const schedule = await this.declared(name);
    if (!schedule) return super.enqueueNow(name, via);
    return enqueueTicks(this.core.database, [{ schedule, at: realNow() }], via);
  }

  private async declared(name: string): Promise<NamedSchedule | undefined> {
    return declaredSchedules(await this.declarations()).find((one) => one.name === name);
  }
}
