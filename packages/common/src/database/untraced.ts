/** The parts that we use of OpenTelemetry's `Context` and `ContextManager`. */
interface Context {
  getValue(key: symbol): unknown;
  setValue(key: symbol, value: unknown): Context;
}
interface ContextManager {
  active(): Context;
  with<T>(context: Context, work: () => T): T;
}

// By these keys, the copies of OpenTelemetry in one process find each other. An app may have none.
const API = Symbol.for('opentelemetry.js.api.1');
const SPAN = Symbol.for('OpenTelemetry Context Key SPAN');
const SUPPRESS_TRACING = Symbol.for('OpenTelemetry SDK Context Key SUPPRESS_TRACING');

/**
 * Calls pg so that OpenTelemetry's auto-instrumentation makes a span only inside one that is open.
 * Otherwise each poll and ping would be a trace of its own. Pass nothing but the call to pg, since
 * tracing is off for whatever `call` starts.
 */
export function untraced<T>(call: () => T): T {
  const manager = (globalThis as { [API]?: { context?: ContextManager } })[API]?.context;
  if (!manager) return call();
  const context = manager.active();
  const span = context.getValue(SPAN) as { isRecording(): boolean } | undefined;
  return span?.isRecording()
    ? call()
    : manager.with(context.setValue(SUPPRESS_TRACING, true), call);
}
