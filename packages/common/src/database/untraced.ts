type Around = <T>(call: () => T) => T;

/**
 * Calls pg so that OpenTelemetry's auto-instrumentation makes a span only inside one that is open.
 * Otherwise each poll and ping would be a trace of its own. Pass nothing but the call to pg, since
 * tracing is off for whatever `call` starts.
 */
export function untraced<T>(call: () => T): T {
  return outsideTraces(call);
}

let outsideTraces: Around = (call) => call();

/** For an app that has OpenTelemetry, which this package does not load. */
export function untraceWith(around: Around): void {
  outsideTraces = around;
}
