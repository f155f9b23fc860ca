import { merge, type Observable, of } from 'rxjs';
import { type Loop, performance, PgQueueError, Semaphore, settlesWithin } from '@pg-queue/common';
import type { ListenerConnection } from '@pg-queue/notifier';
import type { Declaration } from '../model/declaration.js';
import type { EngineSettings } from '../model/engine-options.js';
import { type Around, declarationOf, type Handler, isWorked } from '../model/handler.js';
import type { EngineHost } from '../model/host.js';
import type { QueueDatabase } from '../store/calls/queue-database.js';
import type { Signals } from '../store/signals/signals.js';
import { NO_REWIND, type WakeUps } from '../store/signals/wake-ups.js';
import { Claimer, type ClaimerDependencies } from './claim/claimer.js';
import { createPoller } from './claim/poller.js';
import { FailureReporter } from './finish/failure-reporter.js';
import { OutcomeOrder } from './finish/outcome-order.js';
import { OutcomeRecorder } from './finish/outcome-recorder.js';
import type { Outcome } from './finish/outcome.js';
import type { Claim } from './ownership/claim.js';
import type { LeaseTerm } from './ownership/lease-term.js';
import type { Lease } from './ownership/lease.js';
import { createInvoker, withDecodedPayloads } from './worker/invoker.js';
import { JobServices } from './worker/job-services.js';
import { OutcomeJudge } from './worker/outcome-judge.js';
import { ProgressWriter } from './worker/progress-writer.js';
import { Runner } from './worker/runner.js';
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

const CLAIMS_AT_ONCE = 3;
/** After the shutdown timeout: how long aborted handlers get, and then how long outcomes do. */
export const SHUTDOWN_GRACE_MS = 1000;
export const SHUTDOWN_FLUSH_MS = 3000;

/** All of a process's workers: a claimer and a runner for each queue, and what they share. */
export class Workers {
  readonly poller: Loop;
  /** Each batch of outcomes, once the database has it. */
  readonly outcomes$: Observable<readonly Outcome[]>;
  /** Wrappers around every run, outside the `around` option. Add them before the start. */
  readonly wrappers: Around[] = [];
  private readonly claimers = new Map<string, Claimer>();
  private readonly runners: Runner[] = [];
  private readonly recorder: OutcomeRecorder;
  private readonly order: OutcomeOrder;
  private readonly services: JobServices;
  private readonly claimerDeps: ClaimerDependencies;
  private readonly failures: FailureReporter;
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
    lease.offerQueues = () => this.queues.filter((queue) => this.claimers.get(queue)?.offer());
    signals.on('job').subscribe(() => recorder.noteWatchers());
    this.poller = createPoller(this.claimers, { database, lease, signals, logger });
    this.claimerDeps = {
      ...{ database, lease, recorder, wakeUps, logger },
      claimSlots: new Semaphore(CLAIMS_AT_ONCE),
      suspectSlot: new Semaphore(1),
      onUnheardClaim: () => this.poller.trigger(),
    };
  }

  get isDraining(): boolean {
    return this.draining !== undefined;
  }

  /** The queues that this process works. */
  get queues(): string[] {
    return [...this.claimers.keys()];
  }

  get nextClaimInMs(): number {
    return Math.min(...Array.from(this.claimers.values(), (claimer) => claimer.nextClaimInMs));
  }

  /** Sets up the handlers that the `workers` option allows, and says what they declare. */
  add(handlers: readonly Handler[], Job: typeof RunningJob): Declaration[] {
    const { host, settings } = this.deps;
    const { workers, around } = settings;
    const chosen = handlers.filter((handler) => isWorked(handler, workers));
    for (const handler of this.draining ? [] : chosen) {
      const runner = new Runner({
        options: handler.options,
        invoke: withDecodedPayloads(
          createInvoker(handler, around ? [...this.wrappers, around] : this.wrappers),
          this.deps.database.values,
        ),
        services: this.services,
        Job,
        judge: new OutcomeJudge(handler, this.services, host.logger, settings.onError),
        starting: (attempts) => this.order.starting(attempts),
        record: (outcome) => {
          this.order.sending(outcome);
          this.recorder.add(outcome);
        },
      });
      const claimer = new Claimer(handler, runner, this.claimerDeps);
      this.runners.push(runner);
      this.claimers.set(handler.queue, claimer);
    }
    return chosen.map(declarationOf);
  }

  start(): void {
    if (this.claimers.size === 0 || this.draining) return;
    const { lease, signals, wakeUps } = this.deps;

    wakeUps.received$.subscribe((wakeUp) => this.claimers.get(wakeUp.queue)?.onWakeUp(wakeUp));
    merge(signals.gap$, lease.lost$).subscribe(() => this.poller.trigger());
    merge(signals.cancel$, lease.cancelled$).subscribe((ids) => this.cancel(new Set(ids)));
    lease.lost$.subscribe((term) => this.abortLost(term));
    // The first renewal came before this start.
    merge(of(null), lease.renewed$).subscribe(() => {
      for (const claimer of this.claimers.values()) claimer.onRenewed();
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
    const stopping = [...this.claimers.values()].map((claimer) => claimer.stop());
    const claimed = settlesWithin(Promise.all(stopping), SHUTDOWN_FLUSH_MS);
    const finished = Promise.all(this.runners.map((runner) => runner.stop()));

    if (!(await settlesWithin(finished, settings.shutdownTimeout))) {
      const message = `The process shut down, and the handler outlasted shutdownTimeout (${settings.shutdownTimeout} ms).`;
      for (const runner of this.runners)
        runner.abortAll(new PgQueueError('SHUTTING_DOWN', message));
      await settlesWithin(finished, SHUTDOWN_GRACE_MS);
      for (const runner of this.runners) runner.abandonAll();
    }
    const recorded = claimed.then(() =>
      Promise.all([this.recorder.idle(), this.services.log.stop()]),
    );
    // A database that is back within the timeout spares finished jobs a second run.
    await settlesWithin(recorded, Math.max(SHUTDOWN_FLUSH_MS, deadline - performance.now()));
    this.services.progress.stop();
  }

  private claimAllWanted(): void {
    for (const claimer of this.claimers.values()) claimer.claimIfWanted();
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
    for (const runner of this.runners) runner.dropAborted();
  }

  private abortLost(term: LeaseTerm): void {
    const reason = new PgQueueError(
      'JOB_LOST',
      'This process lost its lease, and with it the job.',
    );
    for (const claim of term.openClaims)
      for (const attempt of claim.attempts) attempt.abort(reason);
    for (const runner of this.runners) runner.dropAborted();
  }
}
