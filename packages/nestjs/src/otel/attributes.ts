import type { Attributes } from '@opentelemetry/api';
import { DEFAULT_MODULE } from '@pg-queue/common';
import type { ErrorRecord } from '@pg-queue/queue';

/** The name of the tracer and of the meter. */
export const SCOPE = 'nestjs-pg-queue';

export function moduleAttributes(module: string): Attributes {
  return module === DEFAULT_MODULE ? {} : { 'pgqueue.module': module };
}

export function queueAttributes(module: string, queue: string | undefined): Attributes {
  const attributes = moduleAttributes(module);
  attributes['messaging.system'] = 'pgqueue';
  if (queue !== undefined) attributes['messaging.destination.name'] = queue;
  return attributes;
}

export function operationAttributes(
  operation: 'send' | 'process',
  module: string,
  queue: string | undefined,
): Attributes {
  // This runs for each job, where spreading objects would cost as much as the span.
  const attributes = queueAttributes(module, queue);
  attributes['messaging.operation.name'] = operation;
  attributes['messaging.operation.type'] = operation;
  return attributes;
}

/** An error's code or class. A handler may throw parsed input, so free text is not passed on. */
export function errorType({ code, name }: ErrorRecord): string {
  return [code, name].find((word) => word !== undefined && /^\w{1,64}$/.test(word)) ?? '_OTHER';
}
