import { flag, moduleName, oneOf, parseOptions } from '@pg-queue/common';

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

export function telemetrySettings(options: unknown): TelemetrySettings {
  return {
    traces: true,
    metrics: true,
    queueGauges: true,
    relation: 'link',
    errorMessages: false,
    ...parseOptions(options, RULES, 'PgQueueTelemetryModule'),
  };
}
