import {
  createPostgresBackend,
  FlowProducer,
  Queue,
  setDefaultBackendFactory,
  Worker,
  type ConnectionOptions,
  type FlowJob,
  type JobsOptions,
} from 'bullmq';
import { QUEUE, type Graph, type NewJob, type Payload } from './side.js';
import type { QueueSide, Setup } from './side.js';

function optionsOf({ priority, unique }: Partial<NewJob>): JobsOptions {
  return { removeOnComplete: true, priority, ...(unique && { deduplication: { id: unique } }) };
}

/** BullMQ's flows are trees: a job that several come after is kept under the first of them. */
function treeOf(graph: Graph): FlowJob {
  const placed = new Set<string>();
  const subtree = (name: string): FlowJob => {
    const children = graph[name]!.filter((child) => !placed.has(child));
    for (const child of children) placed.add(child);
    return {
      name,
      queueName: QUEUE,
      data: { n: placed.size },
      opts: optionsOf({}),
      ...(children.length > 0 && { children: children.map(subtree) }),
    };
  };
  return subtree(Object.keys(graph).at(-1)!);
}

export function open({ url, redisPort }: Setup): QueueSide {
  if (!redisPort) setDefaultBackendFactory(createPostgresBackend);
  // Its types follow a backend given to each constructor, not the default one.
  const connection = (
    redisPort
      ? { host: '127.0.0.1', port: redisPort }
      : { connectionString: url, migrate: true, max: 26 }
  ) as ConnectionOptions;

  return {
    async producer() {
      const queue = new Queue(QUEUE, { connection });
      await queue.waitUntilReady();
      const flows = new FlowProducer({ connection });
      await flows.waitUntilReady();
      return {
        enqueue: (job) => queue.add(QUEUE, job.payload, optionsOf(job)),
        enqueueMany: (jobs) =>
          queue.addBulk(
            jobs.map((job) => ({ name: QUEUE, data: job.payload, opts: optionsOf(job) })),
          ),
        enqueueFlow: (graph) => flows.add(treeOf(graph)),
        close: async () => void (await Promise.all([queue.close(), flows.close()])),
      };
    },

    async work({ concurrency, globalConcurrency, rateLimit }, handler) {
      if (globalConcurrency) {
        const queue = new Queue(QUEUE, { connection });
        await queue.setGlobalConcurrency(globalConcurrency);
        await queue.close();
      }
      const worker = new Worker<Payload>(QUEUE, async (job) => handler(job.data), {
        connection,
        concurrency,
        ...(rateLimit && { limiter: { max: rateLimit.max, duration: rateLimit.per } }),
      });
      worker.on('error', console.error);
      await worker.waitUntilReady();
    },
  };
}
