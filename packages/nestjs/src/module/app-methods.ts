import { PgQueueError } from '@pg-queue/common';
import type { AppMethods } from '@pg-queue/queue';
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
