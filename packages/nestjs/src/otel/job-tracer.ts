import {
  type Context,
  context,
  isSpanContextValid,
  type Link,
  propagation,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
  type Tracer,
} from '@opentelemetry/api';
import { maskError } from '@pg-queue/common';
import {
  type Around,
  type BaseJob,
  type Draft,
  type Enqueued,
  errorRecord,
  type FannedOut,
  watchFailures,
} from '@pg-queue/queue';
import { errorType, operationAttributes } from './attributes.js';
import type { TelemetrySettings } from './telemetry.js';

/** Makes a span for each enqueue call and each run, tied together through the job's `meta`. */
export class JobTracer {
  constructor(
    private readonly tracer: Tracer,
    private readonly module: string,
    private readonly settings: TelemetrySettings,
  ) {}

  async enqueue<Result extends Enqueued | FannedOut>(
    drafts: Draft[],
    send: () => Promise<Result[]>,
  ): Promise<Result[]> {
    // A flow may span several queues. An event has its topic in place of one.
    const first = drafts[0]?.queue;
    const queue = drafts.every((draft) => draft.queue === first) ? first : undefined;
    const span = this.tracer.startSpan(queue === undefined ? 'send' : `send ${queue}`, {
      kind: SpanKind.PRODUCER,
      attributes: operationAttributes('send', this.module, queue),
    });
    const kind = drafts[0]?.options?.kind;
    if (kind && drafts.every(({ options }) => options?.kind === kind))
      span.setAttribute('pgqueue.kind', kind);
    if (drafts.length > 1) span.setAttribute('messaging.batch.message_count', drafts.length);
    // A link to a span that was not sampled leads nowhere, and a job without meta is cheaper.
    if (span.isRecording() || this.settings.relation === 'parent') stamp(drafts, span);
    try {
      const enqueued = await context.with(trace.setSpan(context.active(), span), send);
      const only: Enqueued | FannedOut | undefined = enqueued[0];
      if (only && enqueued.length === 1 && !Array.isArray(only)) {
        span.setAttributes({
          'messaging.message.id': only.id,
          'pgqueue.duplicate': only.duplicate,
        });
      }
      return enqueued;
    } catch (error) {
      this.markFailed(span, error);
      throw error;
    } finally {
      span.end();
    }
  }

  readonly run: Around = async (job, next, batch) => {
    const jobs = batch ?? [job];
    const origins = jobs.map(originOf);
    const parent = (this.settings.relation === 'parent' && !batch && origins[0]) || ROOT_CONTEXT;
    const attributes = operationAttributes('process', this.module, job.queue);
    if (batch) attributes['messaging.batch.message_count'] = batch.length;
    else {
      attributes['messaging.message.id'] = job.id;
      attributes['pgqueue.attempt'] = job.attempt;
      if (job.kind !== undefined) attributes['pgqueue.kind'] = job.kind;
    }
    const span = this.tracer.startSpan(
      `process ${job.queue}`,
      {
        kind: SpanKind.CONSUMER,
        attributes,
        links: origins.map(linkTo).filter((link) => link !== undefined),
      },
      parent,
    );
    if (span.isRecording()) {
      watchFailures(jobs, (error, areAllAborted) => {
        this.markFailed(span, error, jobs);
        if (areAllAborted && span.isRecording()) span.end();
      });
    }
    try {
      return await context.with(trace.setSpan(parent, span), next);
    } catch (error) {
      this.markFailed(span, error, jobs);
      throw error;
    } finally {
      if (span.isRecording()) span.end();
    }
  };

  private markFailed(span: Span, thrown: unknown, jobs: readonly BaseJob[] = []): void {
    if (!span.isRecording()) return;
    span.setAttribute('error.type', errorType(errorRecord(thrown)));
    const payloads = this.settings.errorMessages && jobs.map((job) => job.payload);
    const error = payloads ? maskError(thrown, payloads) : undefined;
    span.setStatus({ code: SpanStatusCode.ERROR, message: error?.message });
    if (error) span.recordException(error);
  }
}

/** Only the span's own context is stored: baggage may be large or personal. A caller's `meta` wins. */
function stamp(drafts: Draft[], span: Span): void {
  const carrier: Record<string, string> = {};
  propagation.inject(trace.setSpan(ROOT_CONTEXT, span), carrier);
  if (Object.keys(carrier).length === 0) return;
  for (const draft of drafts) {
    draft.options = { ...draft.options, meta: { ...carrier, ...draft.options?.meta } };
  }
}

function originOf({ meta }: BaseJob): Context {
  return Object.keys(meta).length > 0 ? propagation.extract(ROOT_CONTEXT, meta) : ROOT_CONTEXT;
}

function linkTo(origin: Context): Link | undefined {
  const spanContext = trace.getSpanContext(origin);
  return spanContext && isSpanContextValid(spanContext) ? { context: spanContext } : undefined;
}
