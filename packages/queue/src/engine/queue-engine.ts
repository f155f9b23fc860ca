import { type Logger, settlesWithin } from '../../../common/src/index.js';
import { ListenerConnection, Notifier } from '../../../notifier/src/index.js';
import { PoolExecutor } from '../database/pool-executor.js';
import { QueueDatabase } from '../database/queue-database.js';
import { Enqueuer } from '../enqueue/enqueuer.js';
import { HistoryRecorder } from '../history/history-recorder.js';
import { scopedManager } from '../job/scope.js';
import { Lease, type Declaration } from '../lease/lease.js';
import { Maintenance } from '../maintenance/maintenance.js';
import { JobWatcher } from '../results/job-watcher.js';
import { checkSchema, migrate } from '../schema/migrator.js';
import { watchRevision } from '../schema/revision-watch.js';
import { Signals } from '../wake/signals.js';
import { WakeUps } from '../wake/wake-ups.js';
import type { Handler } from '../worker/handler.js';
import { Workers } from '../worker/workers.js';
import type { EngineHost, EngineSettings } from './engine-options.js';

/** Something that runs in the background from `startWorking` until `close`. A `Loop` is one. */
export interface BackgroundService {
  readonly name: string;
  readonly isStuck: boolean;
  start(): void;
  stop(): Promise<void>;
}

/** How long each step of closing waits for a database that may be away. */
const CLOSE_STEP_MS = 2000;

/**
 * Wires one process's services, and orders their life: `prepare`, `connect`, `startWorking`,
 * `drain`, `close`. Enqueueing works from `prepare` for as long as the pool does.
 */
export class QueueEngine {
  readonly logger: Logger;
  readonly database: QueueDatabase;
  readonly connection: ListenerConnection;
  readonly notifier: Notifier;
  readonly signals: Signals;
  readonly lease: Lease;
  readonly enqueuer: Enqueuer;
  readonly watcher: JobWatcher;
  readonly workers: Workers;
  private readonly pool: PoolExecutor;
  private readonly wakeUps: WakeUps;
  private readonly services: BackgroundService[];
  private connecting?: Promise<void>;
  private starting?: Promise<void>;
  private closing?: Promise<void>;

  constructor(
    readonly settings: EngineSettings,
    host: EngineHost,
  ) {
    const logger = (this.logger = host.logger);
    const pool = (this.pool = new PoolExecutor(() => host.pool()));
    const database = (this.database = new QueueDatabase(pool, settings.schema));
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
      charset: pool.charset,
      logger,
      transactionOf,
      readFromPrimary: host.readFromPrimary,
    }));
    const signals = (this.signals = new Signals(notifier, database, settings.pollInterval));
    const wakeUps = (this.wakeUps = new WakeUps(database, connection, signals));
    const lease = (this.lease = new Lease({ database, connection, notifier, logger, settings }));

    this.enqueuer = new Enqueuer({ database, wakeUps, logger, transactionOf, settings });
    this.watcher = new JobWatcher(database, signals, logger);
    this.workers = new Workers({ database, connection, lease, signals, wakeUps, host, settings });
    this.services = [
      this.watcher.loop,
      new Maintenance({ database, connection, lease, host }),
      new HistoryRecorder(database, this.workers.outcomes$, logger),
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
    const loops = [...this.services, this.workers.poller, this.lease.loop];
    return loops.filter((loop) => loop.isStuck).map((loop) => loop.name);
  }

  /** Adds a service, before `startWorking`. */
  addService(service: BackgroundService): void {
    this.services.push(service);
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
      this.watcher.loop.start();
    }));
  }

  /** Takes a lease, and starts the workers that the `workers` option allows and the services. */
  startWorking(
    handlers: readonly Handler[],
    declarations: readonly Declaration[] = [],
  ): Promise<void> {
    return (this.starting ??= this.connect().then(async () => {
      if (this.closing) return;
      await this.lease.start([...this.workers.add(handlers), ...declarations]);
      this.workers.start();
      this.enqueuer.nameCheck.start(handlers.map((handler) => handler.queue));
      for (const service of this.services) service.start();
    }));
  }

  /** Stops taking jobs and waits for the running ones. */
  drain(): Promise<void> {
    return this.workers.drain();
  }

  close(): Promise<void> {
    return (this.closing ??= this.closeInOrder());
  }

  /** Ends the jobs and the background work. Notifications and `result()` go on. */
  private async stopWorking(): Promise<void> {
    const services = this.services.filter((service) => service !== this.watcher.loop);
    await Promise.allSettled([this.drain(), ...services.map((service) => service.stop())]);
  }

  private async closeInOrder(): Promise<void> {
    await this.starting?.catch(() => undefined);
    await this.drain();
    this.enqueuer.nameCheck.stop();
    this.watcher.close();
    const stopping = [this.workers.close(), ...this.services.map((service) => service.stop())];
    await settlesWithin(Promise.all([...stopping, this.enqueuer.idle()]), CLOSE_STEP_MS);
    await settlesWithin(Promise.all([this.wakeUps.close(), this.lease.end()]), CLOSE_STEP_MS);
    this.signals.stop();
    await settlesWithin(this.notifier.close(), CLOSE_STEP_MS);
    await this.connection.close();
  }
}
