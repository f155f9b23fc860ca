import { Injectable, Logger } from '@nestjs/common';
import { PgQueueError, suggest } from '@pg-queue/common';
import {
  type EngineSettings,
  type Handler,
  handlerSettings,
  JOB_SUBSCRIPTIONS,
} from '@pg-queue/queue';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { JOB_HANDLERS } from './job-handler.decorator.js';

/** Turns the app's `@JobHandler` methods into the engine's handlers. */
@Injectable()
export class JobHandlerExplorer {
  constructor(private readonly methods: MethodExplorer) {}

  find(module: string, settings: EngineSettings): Handler[] {
    const labels = new Map<string, string>();
    const found = this.methods.findFor(module, JOB_HANDLERS);
    const handlers = found.map((method): Handler => {
      const { entry, label } = method;
      const { queue, schema, options } = entry;
      if (labels.has(queue)) {
        throw new PgQueueError(
          'DUPLICATE_HANDLER',
          `The queue "${queue}" has two handlers: ${labels.get(queue)} and ${label}. Keep one, and list ` +
            'its class as a provider of one module only.',
        );
      }
      labels.set(queue, label);
      const topics = method.read(JOB_SUBSCRIPTIONS);
      const schemas = topics.flatMap(({ pattern, schema }) =>
        schema ? [[pattern, schema] as const] : [],
      );
      const topicSchemas = schemas.length > 0 ? new Map(schemas) : undefined;
      return {
        queue,
        schema,
        topicSchemas,
        options: handlerSettings(queue, options, settings),
        handle: method.caller('job'),
      };
    });

    const { workers } = settings;
    const unhandled =
      typeof workers === 'boolean' ? undefined : workers.find((queue) => !labels.has(queue));
    if (unhandled !== undefined) {
      throw new PgQueueError(
        'INVALID_OPTION',
        `PgQueueModule.workers names "${unhandled}", which has no @JobHandler.${suggest(unhandled, [...labels.keys()])}`,
      );
    }
    return handlers;
  }

  /** Only a warning, since pods with different handlers may share one configuration. */
  warnOfUnusedOptions({ queues, workers }: EngineSettings, handlers: readonly Handler[]): void {
    const known = handlers.map(({ queue }) => queue);
    if (workers !== true || known.length === 0) return;
    for (const queue of [...queues.keys()].filter((name) => !known.includes(name))) {
      new Logger('PgQueue').warn(
        `PgQueueModule.queues names "${queue}", which has no @JobHandler here.${suggest(queue, known)}`,
      );
    }
  }
}
