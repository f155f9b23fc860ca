import { Logger } from '@nestjs/common';
import { PgQueueError, suggest } from '@pg-queue/common';
import {
  type AppMethods,
  type EngineSettings,
  type Handler,
  handlerSettings,
  JOB_SUBSCRIPTIONS,
  queueSettings,
} from '@pg-queue/queue';
import type { MethodExplorer } from '../discovery/method.explorer.js';
import { JOB_HANDLERS } from '../jobs/job-handler.decorator.js';

/** The app's decorated methods, as the features of one module see them. */
export function appMethodsOf(module: string, explorer: MethodExplorer): AppMethods {
  return {
    find: (metadata) =>
      explorer.findFor(module, metadata).map((found) => ({ ...found, call: found.caller('job') })),
    besideHandler: (metadata) =>
      explorer.find(metadata).flatMap((found) => {
        const [handler, ...others] = found.read(JOB_HANDLERS);
        if (!handler || others.length > 0) {
          const message = `@${metadata.decorator} on ${found.label} needs exactly one @JobHandler on the same method, to name its queue.`;
          throw new PgQueueError('INVALID_OPTION', message);
        }
        const queue = { name: handler.queue, kindName: handler.kind, schema: handler.schema };
        return handler.module === module ? { ...found, call: found.caller('job'), queue } : [];
      }),
  };
}

/** Turns one module's `@JobHandler` methods into the engine's handlers. */
export function findHandlers(
  module: string,
  explorer: MethodExplorer,
  settings: EngineSettings,
): Handler[] {
  const byQueue = new Map<string, Handler[]>();
  const handlers = explorer.findFor(module, JOB_HANDLERS).map((method): Handler => {
    const { entry, label } = method;
    const topics = method.read(JOB_SUBSCRIPTIONS);
    const schemas = topics.flatMap(({ pattern, schema }) =>
      schema ? [[pattern, schema] as const] : [],
    );
    const topicSchemas = schemas.length > 0 ? new Map(schemas) : undefined;
    const options = handlerSettings(entry.queue, entry.own, settings);
    const handler = { ...entry, label, topicSchemas, options, handle: method.caller('job') };
    byQueue.set(entry.queue, [...(byQueue.get(entry.queue) ?? []), handler]);
    return handler;
  });
  // It throws if a queue's handlers do not fit together.
  for (const ofQueue of byQueue.values()) queueSettings(ofQueue);

  const { workers } = settings;
  const unhandled =
    typeof workers === 'boolean' ? undefined : workers.find((queue) => !byQueue.has(queue));
  if (unhandled !== undefined) {
    throw new PgQueueError(
      'INVALID_OPTION',
      `PgQueueModule.workers names "${unhandled}", which has no @JobHandler.${suggest(unhandled, [...byQueue.keys()])}`,
    );
  }
  return handlers;
}

/** Only a warning, since pods with different handlers may share one configuration. */
export function warnOfUnusedOptions(
  { queues, workers }: EngineSettings,
  known: readonly string[],
): void {
  if (workers !== true || known.length === 0) return;
  for (const queue of [...queues.keys()].filter((name) => !known.includes(name))) {
    new Logger('PgQueue').warn(
      `PgQueueModule.queues names "${queue}", which has no @JobHandler here.${suggest(queue, known)}`,
    );
  }
}
