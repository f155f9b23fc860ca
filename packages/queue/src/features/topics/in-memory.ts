import { parseJson } from '@pg-queue/common';
import { enqueueMany, type EnqueueReply } from '../../enqueue/calls.js';
import { TOPIC_KEY } from '../../model/topic-key.js';
import type { ArgumentsTo } from '../../store/calls/sql-function.js';
import { realNow } from '../../store/memory/clock.js';
import type { MemoryPart } from '../../store/memory/memory-store.js';
import {
  listSubscriptions,
  type PublishedPart,
  publishKeyed,
  publishMany,
  removeSubscription,
  storeSubscriptions,
} from './calls.js';
import type { StoredSubscription } from './subscription.js';

const WAITING = ['ready', 'scheduled', 'blocked'];
const compare = (a: string, b: string): number => Buffer.compare(Buffer.from(a), Buffer.from(b));

/** The app under test is the only one, and it holds no lease: as with a database, none is `live`. */
export const topicsInMemory: MemoryPart = (store) => {
  const subscriptions = store.table<string, StoredSubscription & { createdAt: number }>();

  function subscribersOf(topic: string): string[] {
    const matching = [...subscriptions.values()].filter(({ pattern, regex }) =>
      regex === null ? pattern === topic : new RegExp(regex).test(`${topic}.`),
    );
    return [...new Set(matching.map(({ queue }) => queue))].sort(compare);
  }

  function publish(args: ArgumentsTo<typeof publishMany>): PublishedPart[] {
    const payloads = parseJson(args.payloads as string) as unknown[];
    return (args.topics ?? []).map((topic, index) => {
      const queues = subscribersOf(topic);
      const options = args.options?.[index];
      const meta = { ...options?.meta, [TOPIC_KEY]: topic };
      const reply = store.call(enqueueMany, {
        queue: null,
        payloads: JSON.stringify(queues.map(() => payloads[index])),
        options: queues.map((queue) => ({ ...options, queue, meta })),
        sender: null,
      });
      const enqueued = JSON.parse(reply) as EnqueueReply;
      return { events: queues.map(() => index + 1), queues, enqueued };
    });
  }

  store.answer(publishMany, publish);
  store.answer(publishKeyed, publish);

  store.answer(storeSubscriptions, (args) => {
    for (const one of args.subscriptions) {
      const key = `${one.pattern}\0${one.queue}`;
      if (!subscriptions.has(key)) subscriptions.set(key, { ...one, createdAt: realNow() });
    }
  });

  store.answer(removeSubscription, ({ pattern, queue }) =>
    subscriptions.delete(`${pattern}\0${queue}`),
  );

  store.answer(listSubscriptions, () =>
    [...subscriptions]
      .sort(([a], [b]) => compare(a, b))
      .map(([, { queue, pattern, createdAt }]) => ({
        queue,
        topic: pattern,
        createdAt: new Date(createdAt),
        live: false,
        paused: false,
        backlog: [...store.jobs.values()].filter(
          (job) => job.queue === queue && WAITING.includes(store.stateOf(job)),
        ).length,
      })),
  );
};
