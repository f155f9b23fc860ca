import {
  type DynamicModule,
  Inject,
  Injectable,
  Logger,
  Module,
  type OnApplicationShutdown,
  Optional,
} from '@nestjs/common';
import {
  createNoopMeter,
  type Meter,
  metrics,
  type ProxyTracerProvider,
  trace,
  type Tracer,
} from '@opentelemetry/api';
import { Subscription } from 'rxjs';
import { flag, moduleName, oneOf, parseOptions, PgQueueError } from '@pg-queue/common';
import { ModuleRegistry } from '../module/module-registry.js';
import type { ModuleRuntime } from '../module/module-runtime.js';
import { PgQueueCoreModule } from '../module/pg-queue-core.module.js';
import { SCOPE } from './attributes.js';
import { JobTracer } from './job-tracer.js';
import { JobMetrics, observeNotifier, observeQueues } from './metrics.js';

/** The options of `PgQueueTelemetryModule`. It works with none. */
export interface PgQueueTelemetryOptions {
  /** Covers only the `PgQueueModule` of this name. Default: all of them. */
  module?: string;
  /** Whether enqueues and runs make spans. Default `true`. */
  traces?: boolean;
  /** Default `true`. */
  metrics?: boolean;
  /** Whether each collection asks the database for every queue's depth and lag. Default `true`. */
  queueGauges?: boolean;
  /** `'link'` gives each run a trace of its own; `'parent'` continues the enqueue's. Default `'link'`. */
  relation?: 'link' | 'parent';
  /** Puts errors' messages and stacks in spans, with the payload masked. Default `false`. */
  errorMessages?: boolean;
}

export type TelemetrySettings = Pick<PgQueueTelemetryOptions, 'module'> &
  Required<Omit<PgQueueTelemetryOptions, 'module'>>;

const RULES = {
  module: moduleName,
  traces: flag,
  metrics: flag,
  queueGauges: flag,
  relation: oneOf(['link', 'parent']),
  errorMessages: flag,
};

function telemetrySettings(options: unknown): TelemetrySettings {
  return {
    traces: true,
    metrics: true,
    queueGauges: true,
    relation: 'link',
    errorMessages: false,
    ...parseOptions(options, RULES, 'PgQueueTelemetryModule'),
  };
}

const TELEMETRY_OPTIONS = Symbol.for('nestjs-pg-queue.telemetry-options');

const covered = new WeakSet<ModuleRuntime>();

/** Hooks into each module's engine, for those signals that are wanted and that an SDK takes. */
@Injectable()
class Telemetry implements OnApplicationShutdown {
  private readonly settings: TelemetrySettings;
  private readonly tracer: Tracer | undefined;
  private readonly meter: Meter | undefined;
  private readonly teardown = new Subscription();
  /** A second hook on one engine would double its spans and counts. */
  private coveredTwice?: string;

  constructor(
    private readonly registry: ModuleRegistry,
    @Optional() @Inject(TELEMETRY_OPTIONS) options?: object,
  ) {
    const settings = (this.settings = telemetrySettings(options));
    this.tracer = settings.traces ? sdkTracer() : undefined;
    this.meter = settings.metrics ? sdkMeter() : undefined;
    registry.bootChecks.push(() => this.check());
    if (!this.tracer && !this.meter) return;
    registry.live$.subscribe((runtime) => {
      if ((settings.module ?? runtime.name) === runtime.name) this.cover(runtime);
    });
  }

  onApplicationShutdown(): void {
    this.teardown.unsubscribe();
  }

  private check(): void {
    const { module, traces, metrics } = this.settings;
    if (module !== undefined) this.registry.assertKnown(module, 'PgQueueTelemetryModule');
    if (this.coveredTwice !== undefined) {
      const message = `PgQueueTelemetryModule is imported twice for the module "${this.coveredTwice}".`;
      throw new PgQueueError('INVALID_OPTION', message);
    }
    if ((traces || metrics) && !this.tracer && !this.meter) {
      new Logger('PgQueue').warn(
        'Telemetry is off: no OpenTelemetry SDK was started before the Nest app was created.',
      );
    }
  }

  private cover(runtime: ModuleRuntime): void {
    const { tracer, meter, settings, teardown } = this;
    const { enqueuer, workers } = runtime.engine;
    if (covered.has(runtime)) {
      this.coveredTwice = runtime.name;
      return;
    }
    covered.add(runtime);
    const spans = tracer && new JobTracer(tracer, runtime.name, settings);
    const counts = meter && new JobMetrics(meter, runtime.name);

    enqueuer.wrappers.push(async (drafts, send) => {
      try {
        const results = await (spans ? spans.enqueue(drafts, send) : send());
        counts?.enqueued(drafts, results);
        return results;
      } catch (error) {
        counts?.notEnqueued(drafts, error);
        throw error;
      }
    });
    if (spans) workers.wrappers.push(spans.run);
    if (!meter || !counts) return;
    teardown.add(workers.outcomes$.subscribe((outcomes) => counts.ended(outcomes)));
    teardown.add(observeNotifier(meter, runtime));
    if (settings.queueGauges) teardown.add(observeQueues(meter, runtime));
  }
}

/** The global provider is always a proxy, which has a delegate once an SDK has started. */
function sdkTracer(): Tracer | undefined {
  return (trace.getTracerProvider() as ProxyTracerProvider).getDelegateTracer(SCOPE);
}

function sdkMeter(): Meter | undefined {
  const meter = metrics.getMeter(SCOPE);
  return meter === createNoopMeter() ? undefined : meter;
}

/** OpenTelemetry spans and metrics for the queue. Start the SDK before creating the Nest app. */
@Module({ imports: [PgQueueCoreModule], providers: [Telemetry] })
export class PgQueueTelemetryModule {
  /** A wrong option fails the boot, naming it. */
  static forRoot(options: PgQueueTelemetryOptions = {}): DynamicModule {
    return { module: this, providers: [{ provide: TELEMETRY_OPTIONS, useValue: options }] };
  }
}
