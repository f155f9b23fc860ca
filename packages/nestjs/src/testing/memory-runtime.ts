import { Logger } from '@nestjs/common';
import { of } from 'rxjs';
import { PgQueueError } from '@pg-queue/common';
import { Notifier } from '@pg-queue/notifier';
import {
  type EngineHost,
  type EngineSettings,
  FlowsFeature,
  type Handler,
  QueueEngine,
} from '@pg-queue/queue';
import { type QueueBackend, QueueService } from '../jobs/queue.service.js';
import { type RecordedJob, RecordedJobs, stateOf } from './recorded-jobs.js';
import { runRecorded } from './run-recorded.js';
import { type EnqueuedJob, enqueuedJob, type JobRun, TestRuntime } from './test-runtime.js';

/** Jobs that enqueue or retry without end would otherwise hang the test, past even its timeout. */
const MOST_RUNS = 100_000;

function noDatabase(): never {
  throw new PgQueueError(
    'DATABASE_UNAVAILABLE',
    'This call needs a database. Use PgQueueTestingModule.forRoot({ database: true }).',
  );
}

/** Any manager is accepted, since it is a mock. */
const HOST: EngineHost = {
  logger: new Logger('PgQueue'),
  pool: noDatabase,
  listener: { config: {}, listen: false },
  transactionOf: () => undefined,
  ambientTransaction: () => undefined,
  transact: noDatabase,
};

/** A module without a database. Its engine never starts: it checks input, and the rest is recorded. */
export class MemoryRuntime extends TestRuntime {
  override readonly queue: QueueService;
  override readonly notifier: Notifier = loopbackNotifier();
  private readonly jobs = new RecordedJobs();

  constructor(
    name: string,
    settings: EngineSettings,
    private readonly manager: object | undefined,
  ) {
    super(name, new QueueEngine(settings, HOST));
    this.queue = new QueueService({
      enqueuer: this.recordingEnqueuer(),
      flows: this.engine.feature(FlowsFeature),
      watcher: this.jobs,
      drain: () => this.drain(),
    });
  }

  enqueued(only: string | undefined): Promise<EnqueuedJob[]> {
    const jobs = [...this.jobs.byId.values()].filter((job) => job.queue === (only ?? job.queue));
    return Promise.resolve(
      jobs.map((job) =>
        enqueuedJob({ ...job, state: stateOf(job), payload: JSON.parse(job.draft.json) }),
      ),
    );
  }

  hasten(id: string): Promise<Date> {
    return Promise.resolve((this.jobs.get(id).runAt = new Date()));
  }

  async run(handlers: readonly Handler[]): Promise<JobRun[]> {
    const { jobs, manager, engine } = this;
    const changed = (): void => jobs.changed$.next();
    const setting = { settings: engine.settings, logger: engine.logger, manager, changed };
    const runs: JobRun[] = [];
    for (let before = -1; runs.length > before;) {
      before = runs.length;
      for (const handler of handlers) {
        const due = this.dueOf(handler.queue);
        while (due.length > 0) {
          const batch = due.splice(0, handler.options.batch?.size ?? 1);
          runs.push(...(await runRecorded(handler, batch, setting)));
        }
      }
      if (runs.length > MOST_RUNS) {
        const message = `runJobs stopped after ${MOST_RUNS} runs: jobs enqueue or retry without end.`;
        throw new PgQueueError('INVALID_STATE', message);
      }
    }
    return runs;
  }

  reset(): Promise<void> {
    this.jobs.clear();
    return Promise.resolve();
  }

  override connect(): Promise<void> {
    return Promise.resolve();
  }

  override drain(): Promise<void> {
    return Promise.resolve();
  }

  override close(): Promise<void> {
    this.events.close();
    this.jobs.changed$.error(new PgQueueError('CLOSED', 'The app has shut down.'));
    return this.notifier.close();
  }

  private dueOf(queue: string): RecordedJob[] {
    return [...this.jobs.byId.values()]
      .filter((job) => job.queue === queue && stateOf(job) === 'ready')
      .sort((a, b) => a.priority - b.priority);
  }

  /** The real enqueuer, whose checked drafts are recorded instead of sent. */
  private recordingEnqueuer(): QueueBackend['enqueuer'] {
    const { enqueuer } = this.engine;
    enqueuer.wrapper = (drafts) => Promise.resolve(this.jobs.add(drafts));
    return enqueuer;
  }
}

/** The real notifier, whose notifications come straight back. */
function loopbackNotifier(): Notifier {
  const notifier: Notifier = new Notifier({
    logger: HOST.logger,
    transactionOf: () => undefined,
    connection: {
      status$: of('connected'),
      unavailableReason: undefined,
      changeChannels: () => Promise.resolve([]),
    },
    sender: {
      send: (channel, payload) =>
        Promise.resolve(notifier.deliver({ type: 'message', channel, payload })),
      flush: () => Promise.resolve(),
    },
  });
  return notifier;
}
