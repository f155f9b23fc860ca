import { Inject, Injectable, Logger, type OnApplicationShutdown, Optional } from '@nestjs/common';
import {
  createNoopMeter,
  type Meter,
  metrics,
  type ProxyTracerProvider,
  trace,
  type Tracer,
} from '@opentelemetry/api';
import { Subscription } from 'rxjs';
import { PgQueueError, untraced } from '@pg-queue/common';
import { ModuleRegistry } from '../module/module-registry.js';
import type { ModuleRuntime } from '../module/module-runtime.js';
import { SCOPE } from './attributes.js';
import { JobMetrics } from './job-metrics.js';
import { JobTracer } from './job-tracer.js';
import { observeNotifier } from './notifier-metrics.js';
import { observeQueues } from './queue-gauges.js';
import { type TelemetrySettings, telemetrySettings } from './telemetry-options.js';

export const TELEMETRY_OPTIONS = Symbol.for('nestjs-pg-queue.telemetry-options');

const covered = new WeakSet<ModuleRuntime>();

/** Hooks into each module's engine, for those signals that are wanted and that an SDK takes. */
@Injectable()
export class Telemetry implements OnApplicationShutdown {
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
    // A span that is never ended is never exported.
    if (untraced(() => trace.getTracer(SCOPE).startSpan('check').isRecording())) {
      new Logger('PgQueue').warn(
        "This OpenTelemetry SDK does not let us keep the queue's polls out of your traces. Set " +
          'requireParentSpan in its instrumentation of pg.',
      );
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
