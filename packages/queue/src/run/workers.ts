import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { firstValueFrom, merge, type Observable, of, timer } from 'rxjs';
import {
  Batcher,
  type Loop,
  messageOf,
  performance,
  PgQueueError,
  RetryLog,
  Semaphore,
  settlesWithin,
} from '@pg-queue/common';
import type { ListenerConnection } from '@pg-queue/notifier';
import type { Declaration } from '../model/declaration.js';
import type { EngineSettings } from '../model/engine-options.js';
import { concurrencyRule } from '../model/handler-options.js';
import { type Around, type Handler, isWorked } from '../model/handler.js';
import type { EngineHost } from '../model/host.js';
import type { QueueDatabase } from '../store/calls/queue-database.js';
import type { Signals } from '../store/signals/signals.js';
import { NO_REWIND, type WakeUps } from '../store/signals/wake-ups.js';
import type { ClaimerDependencies } from './claim/claimer.js';
import { createPoller } from './claim/poller.js';
import { FailureReporter } from './finish/failure-reporter.js';
import { OutcomeOrder } from './finish/outcome-order.js';
import { OutcomeRecorder } from './finish/outcome-recorder.js';
import type { Outcome } from './finish/outcome.js';
import { redeclareQueues } from './ownership/calls.js';
import type { Claim } from './ownership/claim.js';
import type { LeaseTerm } from './ownership/lease-term.js';
import type { Lease } from './ownership/lease.js';
import { QueueWorker } from './queue-worker.js';
import { createInvoker, withDecodedPayloads } from './worker/invoker.js';
import { JobServices } from './worker/job-services.js';
import { OutcomeJudge } from './worker/outcome-judge.js';
import { ProgressWriter } from './worker/progress-writer.js';
import type { RunContext } from './worker/run.js';
import type { RunningJob } from './worker/running-job.js';

interface WorkersDependencies {
  database: QueueDatabase;
  connection: ListenerConnection;
  lease: Lease;
  signals: Signals;
  wakeUps: WakeUps;
  host: EngineHost;
  settings: EngineSettings;
}

/** A worker that `QueueService.work` has made. */
export interface JobWorker {
  /** Sets how many of the queue's jobs this process runs at once. Those that are running go on. */
  setConcurrency(concurrency: number): void;
  /** Takes no more jobs, and waits for the running ones. Called from one of those, it does not wait. */
  stop(): Promise<void>;
}

/** The handler whose job is running, if it is one that can be stopped. */
const runningHandler = new AsyncLocalStorage<Handler>();

const CLAIMS_AT_ONCE = 3;
/** How long `work` and `stop` wait for the database to know. After that it is told in the background. */
const DECLARE_MS = 5000;
const RETRY_MS = 500;
/** After the shutdown timeout: how long aborted handlers get, and then how long outcomes do. */
export const SHUTDOWN_GRACE_MS = 1000;
export const SHUTDOWN_FLUSH_MS = 3000;

/** All of a process's workers, and what they share. */
export class Workers {
  readonly poller: Loop;
  /** Each batch of outcomes, once the database has it. */
  readonly outcomes$: Observable<readonly Outcome[]>;
  /** Wrappers around every run, outside the `around` option. Add them before the start. */
  readonly wrappers: Around[] = [];
  private readonly workers = new Map<string, QueueWorker>();
  /** Handlers must not inherit the async context of whoever made or changed their worker. */
  private readonly scope = new AsyncResource('PgQueueWorkers');
  private readonly changes = new Batcher<{ queue: string; done(): void }>({
    send: async (changes) => {
      await this.redeclare([...new Set(changes.map(({ queue }) => queue))]);
      for (const change of changes) change.done();
    },
    weigh: () => 1,
    maxWeight: 1000,
  });
  private readonly recorder: OutcomeRecorder;
  private readonly order: OutcomeOrder;
  private readonly services: JobServices;
  private readonly claimerDeps: ClaimerDependencies;
  private readonly failures: FailureReporter;
  private starting?: Promise<void>;
  private isListening = false;
  private draining?: Promise<void>;

  constructor(private readonly deps: WorkersDependencies) {
    const { database, connection, lease, signals, wakeUps, host, settings } = deps;
    const { logger } = host;
    const recorder = (this.recorder = new OutcomeRecorder(database, connection, logger));
    const progress = new ProgressWriter(database);
    this.services = new JobServices(database, progress, host, settings.maxPayloadBytes);
    this.failures = new FailureReporter(logger);
    this.order = new OutcomeOrder(recorder.recorded$, lease.lost$);
    this.outcomes$ = this.order.outcomes$;
    lease.offerQueues = () => this.all.flatMap(({ claimer }) => claimer.offer() ?? []);
    lease.declareQueues = () => this.all.flatMap(({ roster }) => roster?.declaration ?? []);
    signals.on('job').subscribe(() => recorder.noteWatchers());
    this.poller = createPoller(this.workers, { database, lease, signals, logger });
    this.claimerDeps = {
      ...{ database, connection, lease, recorder, wakeUps, logger },
      claimSlots: new Semaphore(CLAIMS_AT_ONCE),
      suspectSlot: new Semaphore(1),
      onUnheardClaim: () => this.poller.trigger(),
    };
  }

  private get all(): QueueWorker[] {
    return [...this.workers.values()];
  }

  get isDraining(): boolean {
    return this.draining !== undefined;
  }

  /** The queues that this process works. */
  get queues(): string[] {
    return [...this.workers.keys()];
  }

  get nextClaimInMs(): number {
    return Math.min(...this.all.map(({ claimer }) => claimer.nextClaimInMs));
  }

  has(queue: string): boolean {
    return this.workers.has(queue);
  }

  /** Takes a lease, and starts those of the handlers that the `workers` option allows. */
  start(
    handlers: readonly Handler[],
    Job: typeof RunningJob,
    declarations: readonly Declaration[],
  ): Promise<void> {
    for (const handler of this.draining ? [] : handlers) this.add(handler, Job);
    for (const { claimer, roster } of this.all) claimer.roster = roster;
    return (this.starting = this.deps.lease.start(declarations).then(() => this.listen()));
  }

  /** Adds a handler that can be stopped. Before the start, its jobs wait for that. */
  async work(given: Handler, Job: typeof RunningJob): Promise<JobWorker> {
    if (this.draining) {
      const message = `No worker for "${given.queue}" can start, since this process has been drained.`;
      throw new PgQueueError('CLOSED', message);
    }
    const handler: Handler = {
      ...given,
      handle: (input, batch) => runningHandler.run(handler, () => given.handle(input, batch)),
    };
    const context = this.scope.runInAsyncScope(() => this.add(handler, Job));
    const worker = context && this.workers.get(handler.queue);
    if (worker) await this.declare(worker);
    let stopping: Promise<unknown> | undefined;
    return {
      setConcurrency: (value) => {
        const concurrency = concurrencyRule(value, 'The concurrency');
        if (!stopping) this.scope.runInAsyncScope(() => worker?.setConcurrency(concurrency));
      },
      stop: async () => {
        stopping ??=
          worker && this.scope.runInAsyncScope(() => this.remove(worker, handler, context));
        if (runningHandler.getStore() !== handler) await stopping;
      },
    };
  }

  private add(handler: Handler, Job: typeof RunningJob): RunContext | undefined {
    const { database, host, settings } = this.deps;
    if (!isWorked(handler, settings.workers)) return undefined;
    const worker =
      this.workers.get(handler.queue) ?? new QueueWorker(handler.queue, this.claimerDeps);
    const context: RunContext = {
      options: handler.options,
      isStopped: false,
      // It is made for the first job, since wrappers may be added after the handler is.
      invoke: (jobs, run) => {
        const wrappers = settings.around ? [...this.wrappers, settings.around] : this.wrappers;
        context.invoke = withDecodedPayloads(createInvoker(handler, wrappers), database.values);
        return context.invoke(jobs, run);
      },
      services: this.services,
      Job,
      judge: new OutcomeJudge(this.services, host.logger, settings.onError),
      starting: (attempts) => this.order.starting(attempts),
      record: (outcome) => {
        this.order.sending(outcome);
        this.recorder.add(outcome);
      },
      slots: worker.runner,
    };
    worker.add(handler, context);
    this.workers.set(handler.queue, worker);
    return context;
  }

  private async remove(worker: QueueWorker, handler: Handler, context: RunContext): Promise<void> {
    const { queue, claimer, runner } = worker;
    const { lease } = this.deps;
    worker.remove(handler);
    // The other kinds go on at once. The last handler's limits stand until its jobs have ended.
    const declaring = worker.roster && this.declare(worker);
    await claimer.claiming;
    runner.dropAborted();
    await runner.idle(context);
    const isUnrecorded = ({ attempts, unrecorded }: Claim): boolean =>
      attempts.some((attempt) => attempt.handler === context) &&
      unrecorded > attempts.filter((attempt) => !attempt.hasOutcome).length;
    while (!this.draining && [...(lease.term?.openClaims ?? [])].some(isUnrecorded))
      await firstValueFrom(merge(this.recorder.progressed$, lease.lost$, timer(RETRY_MS)));
    if (--worker.users === 0) {
      this.workers.delete(queue);
      await Promise.all([claimer.stop(), runner.stop(), this.declare(worker)]);
    }
    await Promise.all([declaring, this.draining]);
  }

  private async declare({ queue }: QueueWorker): Promise<void> {
    if (!this.starting) return;
    await settlesWithin(new Promise<void>((done) => this.changes.add({ queue, done })), DECLARE_MS);
  }

  /** A claim obeys the limits that the database has, so new handlers get jobs only once it knows theirs. */
  private async redeclare(queues: string[]): Promise<void> {
    const { database, lease, host } = this.deps;
    const failures = new RetryLog('Telling the database of a changed worker', host.logger);
    await this.starting?.catch(() => undefined);
    for (; !this.draining; await sleep(RETRY_MS)) {
      if (!lease.term) continue;
      const sent = queues.flatMap((queue) => this.workers.get(queue)?.roster ?? []);
      const declarations = sent.map(({ declaration }) => declaration);
      try {
        await database.call(redeclareQueues, {
          process: lease.term.processId,
          queues,
          declarations,
        });
      } catch (error) {
        failures.failed(messageOf(error));
        continue;
      }
      this.listen();
      for (const roster of sent) {
        const worker = this.workers.get(roster.declaration.name);
        if (worker?.roster !== roster) continue;
        worker.claimer.roster = roster;
        worker.claimer.wake();
      }
      return failures.succeeded();
    }
  }

  private listen(): void {
    if (this.isListening || this.workers.size === 0 || this.draining) return;
    this.isListening = true;
    const { connection, lease, signals, wakeUps } = this.deps;

    wakeUps.received$.subscribe((wakeUp) =>
      this.workers.get(wakeUp.queue)?.claimer.onWakeUp(wakeUp),
    );
    connection.secret$.subscribe((text) =>
      this.all.some(({ claimer }) => claimer.offers.receive(text)),
    );
    merge(signals.gap$, lease.lost$).subscribe(() => {
      for (const { claimer } of this.workers.values()) claimer.offers.withdraw();
      this.poller.trigger();
    });
    merge(signals.cancel$, lease.cancelled$).subscribe((ids) => this.cancel(new Set(ids)));
    lease.lost$.subscribe((term) => this.abortLost(term));
    // The first renewal came before this start.
    merge(of(null), lease.renewed$).subscribe(() => {
      for (const { claimer } of this.workers.values()) claimer.onRenewed();
    });
    this.recorder.recorded$.subscribe((outcomes) => this.failures.report(outcomes));
    this.recorder.progressed$.subscribe((claims) => this.madeRoom(claims));
    signals.startForWorkers();
    this.poller.start();
  }

  drain(): Promise<void> {
    return (this.draining ??= this.drainInOrder());
  }

  /**
   * Call it after the drain. Until then, polls hand back unheard claims and outcomes are retried.
   */
  close(): Promise<void> {
    this.recorder.abandon();
    this.failures.flush();
    return this.poller.stop();
  }

  private async drainInOrder(): Promise<void> {
    const { settings } = this.deps;
    const deadline = performance.now() + settings.shutdownTimeout;
    const stopping = this.all.map(({ claimer }) => claimer.stop());
    const claimed = settlesWithin(Promise.all(stopping), SHUTDOWN_FLUSH_MS);
    const finished = Promise.all(this.all.map(({ runner }) => runner.stop()));

    if (!(await settlesWithin(finished, settings.shutdownTimeout))) {
      const message = `The process shut down, and the handler outlasted shutdownTimeout (${settings.shutdownTimeout} ms).`;
      for (const { runner } of this.all)
        runner.abortAll(new PgQueueError('SHUTTING_DOWN', message));
      await settlesWithin(finished, SHUTDOWN_GRACE_MS);
      for (const { runner } of this.all) runner.abandonAll();
    }
    const recorded = claimed.then(() =>
      Promise.all([this.recorder.idle(), this.services.log.stop()]),
    );
    // A database that is back within the timeout spares finished jobs a second run.
    await settlesWithin(recorded, Math.max(SHUTDOWN_FLUSH_MS, deadline - performance.now()));
    this.services.progress.stop();
  }

  private claimAllWanted(): void {
    for (const { claimer } of this.workers.values()) claimer.claimIfWanted();
  }

  private madeRoom(claims: Iterable<Claim>): void {
    for (const { wakes, queue } of claims) {
      if (wakes !== 'nobody') this.deps.wakeUps[wakes](queue, NO_REWIND);
    }
    this.claimAllWanted();
  }

  private cancel(ids: ReadonlySet<string>): void {
    for (const claim of this.deps.lease.term?.openClaims ?? []) {
      for (const attempt of claim.attempts) {
        if (!ids.has(attempt.id)) continue;
        attempt.abort(new PgQueueError('JOB_CANCELLED', `Job ${attempt.id} was cancelled.`));
      }
    }
    for (const { runner } of this.all) runner.dropAborted();
  }

  private abortLost(term: LeaseTerm): void {
    const reason = new PgQueueError(
      'JOB_LOST',
      'This process lost its lease, and with it the job.',
    );
    for (const claim of term.openClaims)
      for (const attempt of claim.attempts) attempt.abort(reason);
    for (const { runner } of this.all) runner.dropAborted();
  }
}
