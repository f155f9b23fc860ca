import { Subject } from 'rxjs';
import { PgQueueError, suggest } from '@pg-queue/common';
import {
  type ErrorRecord,
  type Handler,
  type JobRecord,
  type JobWorker,
  LocksFeature,
  type Outcome,
  QueueAdmin,
  type QueueEngine,
  ScheduleService,
  type ServiceClass,
  TOPIC_KEY,
  TopicsFeature,
  withoutTopic,
} from '@pg-queue/queue';
import { TestSchedules, TestSchema, TestWorker } from '@pg-queue/queue/testing';
import type { MethodExplorer } from '../discovery/method.explorer.js';
import { type JobEnded, QueueEvents } from '../events/queue-events.js';
import { ModuleRuntime } from '../module/module-runtime.js';

const ENQUEUED_FIELDS = [
  'id',
  'queue',
  'kind',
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

/** One run of a handler that the tester made. */
export interface JobRun {
  id: string;
  queue: string;
  kind?: string;
  /** `waiting` is a workflow that has begun to wait. `compensated` has undone another job's steps. */
  outcome: JobEnded['type'] | 'waiting' | 'compensated';
  /** Set if the run compensates a job, to that job's id. */
  compensates?: string;
  /** What the handler returned, after its trip through JSON. */
  result?: unknown;
  /** What the handler threw. */
  error?: ErrorRecord;
}

/** A module in a test. Its jobs run only when asked to, and its schedules fire only when time is advanced. */
export class TestRuntime extends ModuleRuntime {
  private readonly outcomes$ = new Subject<readonly Outcome[]>();
  override readonly events = new QueueEvents(this.outcomes$);
  readonly schedules = new TestSchedules(this.engine.database);
  /** The handlers that `QueueService.work` has made. */
  private readonly made = new Set<Handler>();
  private readonly workers = new Set<TestWorker>();
  private declaring?: Promise<void>;
  private closing?: Promise<void>;

  private constructor(
    name: string,
    engine: QueueEngine,
    explorer: MethodExplorer,
    readonly schema: TestSchema,
    private readonly giveBack: (schema: TestSchema) => Promise<void>,
  ) {
    super(name, engine, explorer);
    engine.feature(TopicsFeature).beforePublish = () => this.declare();
  }

  /** The engine's schema must be new. `giveBack` is called last, to dispose of it. */
  static async open(
    name: string,
    engine: QueueEngine,
    explorer: MethodExplorer,
    giveBack: (schema: TestSchema) => Promise<void>,
  ): Promise<TestRuntime> {
    const schema = await TestSchema.of(engine.database);
    // This lets a test that never calls `init` watch its jobs.
    await engine.connect().catch(async (error: unknown) => {
      await giveBack(schema);
      throw error;
    });
    return new TestRuntime(name, engine, explorer, schema, giveBack);
  }

  /** Stores what the app's decorators declare. Whatever needs that calls this, since a test may never initialize its app. */
  declare(): Promise<void> {
    return (this.declaring ??= (async () => {
      await this.engine.feature(TopicsFeature).subscribe(this.methods);
      await this.schedules.declare((await this.discover()).declarations);
    })());
  }

  /** The calls that can name a decorator's schedule first store it. */
  override service(type: ServiceClass): object {
    const service = super.service(type);
    if (!(service instanceof ScheduleService)) return service;
    const declaring = Object.create(service) as Record<string, unknown>;
    for (const name of ['pause', 'resume', 'runNow', 'list'] as const) {
      declaring[name] = (...args: unknown[]): Promise<unknown> =>
        this.declare().then((): unknown => Reflect.apply(service[name].bind(service), null, args));
    }
    return declaring;
  }

  override start(): Promise<void> {
    return this.declare();
  }

  /** This engine never starts working, so it only checks the handler. */
  override async work(given: Handler): Promise<JobWorker> {
    const worker = await super.work(given);
    const handler = { ...given };
    this.made.add(handler);
    return {
      setConcurrency: (concurrency) => {
        worker.setConcurrency(concurrency);
        for (const one of this.made) {
          if (one.queue !== handler.queue) continue;
          one.own = { ...one.own, concurrency };
          one.options = { ...one.options, concurrency };
        }
      },
      stop: () => (this.made.delete(handler), worker.stop()),
    };
  }

  /** Forgets all but what the app's decorators declare. */
  async reset(): Promise<void> {
    await this.declaring;
    await this.engine.feature(LocksFeature).endSpareLease();
    await this.schema.empty();
    this.declaring = undefined;
    await this.declare();
    this.notifier.forgetStored();
  }

  /** Oldest first. */
  async enqueued(queue: string | undefined, kind?: string): Promise<EnqueuedJob[]> {
    const jobs: EnqueuedJob[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.engine
        .service(QueueAdmin)
        .listJobs({ queue, kind, cursor, limit: 1000 });
      jobs.push(...page.jobs.map(enqueuedJob));
      cursor = page.cursor ?? undefined;
    } while (cursor);
    return jobs.sort((a, b) => Number(BigInt(a.id) - BigInt(b.id)));
  }

  /** Makes the jobs that wait for their time due now. Unlike a retry, this ends no sleep. */
  private async hasten(queue: string | undefined): Promise<void> {
    const admin = this.engine.service(QueueAdmin);
    for (const { id, state } of await this.enqueued(queue)) {
      // A job that waits for another may have a delay too.
      const isBehind = state === 'blocked' && (await admin.getJob(id))?.blockedBy.length;
      if (state === 'scheduled' || isBehind) await admin.update(id, { delay: 0 });
    }
  }

  /** Runs the jobs of one queue or of all until none can start, and says how long it may be until one can. */
  async run(only?: string, hastens?: boolean): Promise<{ runs: JobRun[]; nextInMs: number }> {
    const { handlers: ofFeatures, declarations } = await this.discover();
    const all = [...this.handlers(), ...this.made, ...ofFeatures];
    const handlers = all.filter(({ queue }) => queue === (only ?? queue));
    if (only !== undefined && handlers.length === 0) {
      const known = all.map(({ queue }) => queue);
      const message = `The queue "${only}" has no @JobHandler here.${suggest(only, known)}`;
      throw new PgQueueError('INVALID_NAME', message);
    }
    if (hastens) await this.hasten(only);
    const worker = new TestWorker(this.engine.settings, this.engine.host);
    const runs: JobRun[] = [];
    worker.outcomes$.subscribe((outcomes) => {
      runs.push(...outcomes.flatMap(runOf));
      this.outcomes$.next(outcomes);
    });
    this.workers.add(worker);
    try {
      const announcing = handlers.map((handler) => this.events.announcingStarts(handler));
      return { runs, nextInMs: await worker.run(announcing, declarations) };
    } finally {
      this.workers.delete(worker);
    }
  }

  override close(): Promise<void> {
    return (this.closing ??= (async () => {
      await Promise.all(Array.from(this.workers, (worker) => worker.close()));
      await super.close();
      await this.giveBack(this.schema);
    })());
  }
}

function enqueuedJob(record: EnqueuedJob): EnqueuedJob {
  const fields = ENQUEUED_FIELDS.map((field) => [field, record[field]]);
  const job = Object.fromEntries(fields) as EnqueuedJob;
  const topic = job.meta[TOPIC_KEY];
  return topic === undefined ? job : { ...job, topic, meta: withoutTopic(job.meta) };
}

function runOf({ attempt, kind, result, error }: Outcome): JobRun[] {
  if (kind === 'released') return [];
  const { id, claim, compensatesId: compensates, sleepMs } = attempt;
  const value: unknown = typeof result === 'string' ? JSON.parse(result) : undefined;
  const run: JobRun = {
    id,
    queue: claim.queue,
    kind: attempt.kind,
    outcome: kind,
    result: value,
    error,
  };
  if (kind === 'snoozed' && sleepMs !== undefined) run.outcome = 'waiting';
  if (kind === 'completed' && compensates) run.outcome = 'compensated';
  return [compensates ? { ...run, compensates } : run];
}
