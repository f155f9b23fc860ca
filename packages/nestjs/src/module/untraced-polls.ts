import { Logger } from '@nestjs/common';
import { untraceWith, warnOnce } from '@pg-queue/common';

const logger = new Logger('PgQueue');
let loading: Promise<typeof import('@opentelemetry/api') | undefined> | undefined;

/** Keeps the queue's own statements out of the traces of an app that has started an OpenTelemetry SDK. */
export async function untracePolls(): Promise<void> {
  // Only once, since Jest refuses an import while one of several concurrent tests has just ended.
  const api = await (loading ??= import('@opentelemetry/api').catch(() => undefined));
  if (!api) return;
  const { context, trace } = api;
  // Only an SDK gives a span an id. One that is never ended is never exported.
  const span = trace.getTracer('nestjs-pg-queue').startSpan('check', { root: true });
  if (!trace.isSpanContextValid(span.spanContext())) return;
  try {
    const { suppressTracing } = await import('@opentelemetry/core');
    untraceWith((call) =>
      trace.getActiveSpan()?.isRecording()
        ? call()
        : context.with(suppressTracing(context.active()), call),
    );
  } catch {
    warnOnce(logger, "Install @opentelemetry/core, to keep the queue's polls out of your traces.");
  }
}
