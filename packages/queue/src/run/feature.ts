import type { Observable } from 'rxjs';
import type { Logger } from '@pg-queue/common';
import type { ListenerConnection, Notifier } from '@pg-queue/notifier';
import type { Enqueuer } from '../enqueue/enqueuer.js';
import type { AppMethods } from '../model/app-methods.js';
import type { Declaration } from '../model/declaration.js';
import type { EngineSettings } from '../model/engine-options.js';
import type { Handler } from '../model/handler.js';
import type { EngineHost } from '../model/host.js';
import type { QueueDatabase } from '../store/calls/queue-database.js';
import type { Signals } from '../store/signals/signals.js';
import type { WakeUps } from '../store/signals/wake-ups.js';
import type { Outcome } from './finish/outcome.js';
import type { Lease } from './ownership/lease.js';
import type { JobMembers } from './worker/running-job.js';

/** The parts of one process that a feature may build on. */
export interface Core {
  settings: EngineSettings;
  host: EngineHost;
  logger: Logger;
  database: QueueDatabase;
  /** The listener connection. */
  connection: ListenerConnection;
  notifier: Notifier;
  signals: Signals;
  wakeUps: WakeUps;
  enqueuer: Enqueuer;
  lease: Lease;
  /** The queues that this process works. */
  workers: { readonly queues: string[]; has(queue: string): boolean };
  /** Each batch of this process's outcomes, once the database has it. */
  outcomes$: Observable<readonly Outcome[]>;
}

/** Something that runs in the background. A `Loop` is one. */
export interface BackgroundService {
  readonly name: string;
  readonly isStuck: boolean;
  start(): void;
  stop(): Promise<void>;
}

/** What a feature has found among an app's decorated methods. */
export interface Discovered {
  handlers?: readonly Handler[];
  declarations?: readonly Declaration[];
}

// A feature adds to the next interfaces from its own file, with `declare module`.

/** The features' members of a handler's job. `Manager` is what a transaction gives its work. */
export interface FeatureJob<Manager> {}

/** The features' methods of `QueueService`. `Via` is the options that name a transaction. */
export interface FeatureQueue<Via extends { manager?: unknown }> {}

/** The features' members of what `getJob` gives. */
export interface FeatureDetails {}

/** The features' facts in the database report. */
export interface FeatureFacts {}

/** Its keys are the names of the features' checks. */
export interface FeatureChecks {}

/** How much a finding matters. An `info` asks for no action now. */
export type FindingLevel = 'info' | 'warning' | 'critical';

/** Something that the report has noticed. */
export interface Finding {
  /** Stable, for alerts to match on. */
  check:
    | 'deadRows'
    | 'bloat'
    | 'horizon'
    | 'transactionIdAge'
    | 'notificationQueue'
    | 'autovacuum'
    | 'maintenance'
    | 'visibility'
    | keyof FeatureChecks;
  level: FindingLevel;
  /** What is the case. */
  message: string;
  /** What to do about it. */
  advice: string;
}

/**
 * What a feature adds to one process. Every member is optional. Its SQL needs no entry here: the
 * build finds each `.sql` file, wherever it is.
 */
export interface Feature extends JobMembers {
  /** Instances of the classes that its `provides` names. */
  readonly services?: readonly object[];
  /** They run while the process takes part in the work: from its lease on. */
  readonly workLoops?: readonly BackgroundService[];
  /** They serve the app's own calls, and so run from the first connection until the close. */
  readonly callerLoops?: readonly BackgroundService[];
  /** Called at boot, before any job starts. An error fails the boot. */
  discover?(methods: AppMethods): Promise<Discovered>;
  /** Gives the handler that runs in place of one of this process's. */
  adapt?(handler: Handler): Handler;
  /** Called when the process has drained, as its loops stop. The pool is still open. */
  close?(): Promise<void> | void;
}

export type ServiceClass<Service = object> = abstract new (...args: never[]) => Service;

/** A feature is a class of this shape in a folder of its own, and one entry of `FEATURES`. */
export interface FeatureClass<Instance extends Feature = Feature> {
  new (core: Core): Instance;
  readonly prototype: object;
  /** The services that an app can inject. */
  readonly provides?: readonly ServiceClass[];
  /** Those of its own methods that `QueueService` has too. */
  readonly queueMethods?: readonly string[];
  /** Gives its members of `getJob`, from a reply that holds what its SQL hook `…_on_describe` gave. */
  details?(described: object): Partial<FeatureDetails>;
  /** Judges the facts that its SQL hook `…_on_report` gives. */
  findings?(facts: FeatureFacts): Finding[];
}
