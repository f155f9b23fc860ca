import { type Logger, settlesWithin } from '@pg-queue/common';
import { ListenerConnection, Notifier } from '@pg-queue/notifier';
import { Enqueuer } from './enqueue/enqueuer.js';
import { FEATURES } from './features/index.js';
import type { AppMethods } from './model/app-methods.js';
import type { Declaration } from './model/declaration.js';
import type { EngineSettings } from './model/engine-options.js';
import type { Handler } from './model/handler.js';
import type { EngineHost } from './model/host.js';
import type { BaseJob } from './model/job.js';
import { DeathsFeature } from './operate/deaths/deaths-feature.js';
import { OperationsFeature } from './operate/operations-feature.js';
import type {
  BackgroundService,
  Core,
  Discovered,
  Feature,
  FeatureClass,
  FeatureJob,
  ServiceClass,
} from './run/feature.js';
import { Lease } from './run/ownership/lease.js';
import { RunningJob } from './run/worker/running-job.js';
import { scopedManager } from './run/worker/scope.js';
import { type JobWorker, Workers } from './run/workers.js';
import { QueueDatabase } from './store/calls/queue-database.js';
import { PoolExecutor } from './store/pool/pool-executor.js';
import { checkSchema, migrate, watchRevision } from './store/schema/migrator.js';
import { Signals } from './store/signals/signals.js';
import { WakeUps } from './store/signals/wake-ups.js';

/** Operations are features too, though they build on the others. */
export const ALL_FEATURES: readonly FeatureClass[] = [
  ...FEATURES,
  OperationsFeature,
  DeathsFeature,
];

/** One attempt at a job, as its handler sees it. */
export interface Job<Payload = unknown, Manager = unknown>
  extends BaseJob<Payload, Manager>, FeatureJob<Manager> {}

/** How long each step of closing waits for a database that may be away. */
const CLOSE_STEP_MS = 2000;

/**
 * Wires one process's services, and orders their life: `prepare`, `connect`, `startWorking`,
 * `drain`, `close`. Enqueueing works from `prepare` for as long as the pool does.
 */
export class QueueEngine implements Core {
  readonly logger: Logger;
  readonly database: QueueDatabase;
  readonly connection: ListenerConnection;
  readonly notifier: Notifier;
  readonly signals: Signals;
  readonly lease: Lease;
  readonly enqueuer: Enqueuer;
  readonly workers: Workers;
  readonly outcomes$: Core['outcomes$'];
  readonly wakeUps: WakeUps;
  private readonly pool: PoolExecutor;
  /** The class of the job that a handler gets, with what the features add. */
  readonly JobClass: typeof RunningJob;
  private readonly features: Feature[];
  protected readonly workLoops: BackgroundService[];
  private readonly callerLoops: BackgroundService[];
  private connecting?: Promise<void>;
  private starting?: Promise<void>;
  private closing?: Promise<void>;

  constructor(
    readonly settings: EngineSettings,
    readonly host: EngineHost,
  ) {
    const logger = (this.logger = host.logger);
    this.pool = new PoolExecutor(() => host.pool(), logger);
    const { pool } = this;
    const database = (this.database = new QueueDatabase(pool, settings.schema, settings.codec));
    const connection = (this.connection = new ListenerConnection({
      ...host.listener,
      pool,
      logger,
    }));
    const transactionOf: EngineHost['transactionOf'] = (manager = scopedManager(host)) =>
      host.transactionOf(manager);
    const notifier = (this.notifier = new Notifier({
      connection,
      pool,
      charset: database.charset,
      logger,
      transactionOf,
      readFromPrimary: host.readFromPrimary,
    }));
    const signals = (this.signals = new Signals(notifier, database, settings.pollInterval));
    const wakeUps = (this.wakeUps = new WakeUps(database, connection, signals));
    const lease = (this.lease = new Lease({ database, connection, notifier, logger, settings }));

    this.enqueuer = new Enqueuer({ database, wakeUps, logger, transactionOf, settings });
    this.workers = new Workers({ database, connection, lease, signals, wakeUps, host, settings });
    this.outcomes$ = this.workers.outcomes$;
    this.features = ALL_FEATURES.map((type) => new type(this));
    this.JobClass = RunningJob.with(this.features);
    this.callerLoops = this.features.flatMap(({ callerLoops = [] }) => callerLoops);
    this.workLoops = [
      ...this.features.flatMap(({ workLoops = [] }) => workLoops),
      watchRevision({
        database,
        logger,
        intervalMs: settings.lease / 6,
        onUnsupported: () => void this.stopWorking(),
      }),
    ];
  }

  /** The names of background loops that have outlasted all their deadlines. */
  get stuckLoops(): string[] {
    const loops = [...this.workLoops, ...this.callerLoops, this.workers.poller, this.lease.loop];
    return loops.filter((loop) => loop.isStuck).map((loop) => loop.name);
  }

  feature<Instance extends Feature>(type: FeatureClass<Instance>): Instance {
    return this.features.find((feature) => feature instanceof type) as Instance;
  }

  /** The instance of a service that a feature `provides`. */
  service<Service>(type: ServiceClass<Service>): Service {
    const all = this.features.flatMap(({ services = [] }) => services);
    return all.find((service) => service instanceof type) as Service;
  }

  /** What the features find among the app's methods, for `startWorking`. */
  async discover(methods: AppMethods): Promise<Required<Discovered>> {
    const found: Discovered[] = [];
    for (const feature of this.features) found.push((await feature.discover?.(methods)) ?? {});
    return {
      handlers: found.flatMap(({ handlers = [] }) => handlers),
      declarations: found.flatMap(({ declarations = [] }) => declarations),
    };
  }

  /** Migrates or checks the schema. It leaves nothing open. */
  async prepare(): Promise<void> {
    await this.pool.adaptToServer();
    if (!this.settings.migrate) await checkSchema(this.database);
    else if (await migrate(this.database)) {
      this.logger.log(`The queue schema "${this.settings.schema}" is now up to date.`);
    }
  }

  /** Opens the listener connection. */
  connect(): Promise<void> {
    return (this.connecting ??= this.connection.start().then(async () => {
      await this.signals.start();
      for (const loop of this.callerLoops) loop.start();
    }));
  }

  /** Takes a lease, and starts the workers that the `workers` option allows and the work loops. */
  startWorking(
    handlers: readonly Handler[],
    declarations: readonly Declaration[] = [],
  ): Promise<void> {
    return (this.starting ??= this.connect().then(async () => {
      if (this.closing) return;
      const adapted = handlers.map((handler) => this.adapted(handler));
      await this.workers.start(adapted, this.JobClass, declarations);
      this.enqueuer.nameCheck.start(handlers.map((handler) => handler.queue));
      for (const loop of this.workLoops) loop.start();
    }));
  }

  /** Adds a handler before or after the start. */
  async work(handler: Handler): Promise<JobWorker> {
    this.database.charset.check([handler.queue, handler.kind], 'The queue or kind', 'INVALID_NAME');
    return this.workers.work(this.adapted(handler), this.JobClass);
  }

  /** Stops taking jobs and waits for the running ones. */
  drain(): Promise<void> {
    return this.workers.drain();
  }

  close(): Promise<void> {
    return (this.closing ??= this.closeInOrder());
  }

  private adapted(own: Handler): Handler {
    return this.features.reduce((handler, feature) => feature.adapt?.(handler) ?? handler, own);
  }

  /** Ends the jobs and the background work. Notifications and `result()` go on. */
  private async stopWorking(): Promise<void> {
    await Promise.allSettled([this.drain(), ...this.workLoops.map((loop) => loop.stop())]);
  }

  private async closeInOrder(): Promise<void> {
    await this.starting?.catch(() => undefined);
    await this.drain();
    this.enqueuer.nameCheck.stop();
    const closing = this.features.map(async (feature) => feature.close?.());
    const loops = [...this.workLoops, ...this.callerLoops];
    const stopping = [...closing, this.workers.close(), ...loops.map((loop) => loop.stop())];
    await settlesWithin(Promise.all([...stopping, this.enqueuer.idle()]), CLOSE_STEP_MS);
    await settlesWithin(Promise.all([this.wakeUps.close(), this.lease.end()]), CLOSE_STEP_MS);
    this.signals.stop();
    await settlesWithin(this.notifier.close(), CLOSE_STEP_MS);
    await this.connection.close();
  }
}
