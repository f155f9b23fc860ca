import { Subject } from 'rxjs';
import {
  type AppMethods,
  type Declaration,
  type ErrorRecord,
  type Handler,
  type JobRecord,
  type Outcome,
  ScheduleService,
  type ServiceClass,
  TopicsFeature,
} from '@pg-queue/queue';
import {
  type Clock,
  enqueueTicks,
  type NamedSchedule,
  TestScheduleService,
  type TestWorker,
  ticksBetween,
} from '@pg-queue/queue/testing';
import { QueueEvents } from '../events/queue-events.js';
import type { JobEnded } from '../events/job-event.js';
import { ModuleRuntime } from '../module/module-runtime.js';

/** The fields of a `JobRecord` that a job has with a database and without. */
export const ENQUEUED_FIELDS = [
  'id',
  'queue',
  'payload',
  'state',
  'attempt',
  'priority',
  'group',
  'key',
  'tags',
  'orderingKey',
  'meta',
  'runAt',
] as const;

/** A job that a test has enqueued, as it stands now. Its payload has been through JSON. */
export interface EnqueuedJob<Payload = unknown> extends Pick<
  JobRecord,
  (typeof ENQUEUED_FIELDS)[number]
> {
  payload: Payload;
  /** The topic that it was published to. Other jobs have none. */
  topic?: string;
}

/** One attempt that `runJobs` made. */
export interface JobRun {
  id: string;
  queue: string;
  outcome: JobEnded['type'];
  /** What the handler returned, after its trip through JSON. */
  result?: unknown;
  /** What the handler threw. */
  error?: ErrorRecord;
}

/** A module in a test. Its jobs run only when asked to, and its schedules fire only when time is advanced. */
export abstract class TestRuntime extends ModuleRuntime {
  private readonly outcomes$ = new Subject<readonly Outcome[]>();
  override readonly events = new QueueEvents(this.outcomes$);
  private readonly workers = new Set<TestWorker>();
  /** The time that schedules follow. */
  protected abstract readonly clock: Clock;

  private methods!: AppMethods;
  private readonly schedules = new TestScheduleService(
    this.engine,
    async () => (await this.engine.discover(this.methods)).declarations,
  );

  /** Gives it the app's methods, which it reads only when needed: a test may never initialize its app. */
  attach(methods: AppMethods): this {
    this.methods = methods;
    let subscribing: Promise<void> | undefined;
    this.engine.feature(TopicsFeature).beforePublish = () =>
      (subscribing ??= this.subscribe(methods));
    return this;
  }

  override service(type: ServiceClass): object {
    return type === ScheduleService ? this.schedules : super.service(type);
  }

  /** Forgets all but what the app's decorators declare. */
  async reset(): Promise<void> {
    await this.clearStore();
    this.schedules.forgetPauses();
    await this.subscribe(this.methods);
  }

  override start(): Promise<void> {
    return Promise.resolve();
  }

  /** Runs the due jobs of these handlers' queues until none is left. */
  async run(handlers: readonly Handler[], declarations: readonly Declaration[]): Promise<JobRun[]> {
    const worker = this.createWorker();
    const runs: JobRun[] = [];
    worker.engine.outcomes$.subscribe((outcomes) => {
      runs.push(...outcomes.flatMap(runOf));
      this.outcomes$.next(outcomes);
    });
    this.workers.add(worker);
    try {
      await worker.run(
        handlers.map((handler) => this.events.announcingStarts(handler)),
        declarations,
      );
    } finally {
      this.workers.delete(worker);
    }
    return runs;
  }

  /** Moves time. With `withTicks`, it also enqueues the ticks of all schedules on the way. */
  async advance(ms: number, withTicks: boolean): Promise<void> {
    const schedules = withTicks
      ? [...(await this.schedules.ticking()), ...(await this.storedSchedules())]
      : [];
    const { now } = this.clock;
    const ticks = ticksBetween(schedules, now, now + ms);
    await this.moveStoredTimes(ms);
    this.clock.advance(ms);
    if (ticks.length > 0) await enqueueTicks(this.engine.database, ticks);
  }

  override async close(): Promise<void> {
    await Promise.all(Array.from(this.workers, (worker) => worker.close()));
    await super.close();
  }

  /** Oldest first. */
  abstract enqueued(queue: string | undefined): Promise<EnqueuedJob[]>;

  /** Makes a job that waits for its time due now. */
  abstract hasten(id: string): Promise<unknown>;

  protected abstract clearStore(): Promise<void>;

  protected abstract createWorker(): TestWorker;

  protected abstract storedSchedules(): Promise<NamedSchedule[]>;

  /** Moves whatever does not follow `clock`. */
  protected abstract moveStoredTimes(ms: number): Promise<void>;
}

function runOf({ attempt, kind, result, error }: Outcome): JobRun[] {
  if (kind === 'released') return [];
  const value: unknown = typeof result === 'string' ? JSON.parse(result) : undefined;
  return [{ id: attempt.id, queue: attempt.claim.queue, outcome: kind, result: value, error }];
}
