import { Logger, makeWorkerUtils, run } from 'graphile-worker';
import { QUEUE, type NewJob, type Payload, type QueueSide, type Setup } from './side.js';

/** `graphile` is its defaults; `graphile-N` has a local queue of N and batched completion. */
export function open({ side, url: connectionString }: Setup): QueueSide {
  const size = Number(side.split('-')[1]);
  const batching = { localQueue: { size }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  // By default it logs a line for every job.
  const logger = new Logger(() => (level, message) => {
    if (level === 'error') console.error(message);
  });
  const specOf = (job: NewJob) => ({
    priority: job.priority,
    jobKey: job.unique,
    queueName: job.orderingKey,
  });

  return {
    async producer() {
      const utils = await makeWorkerUtils({ connectionString, logger });
      await utils.migrate();
      return {
        enqueue: (job) => utils.addJob(QUEUE, job.payload, specOf(job)),
        enqueueMany: (jobs) =>
          utils.addJobs(
            jobs.map((job) => ({ identifier: QUEUE, payload: job.payload, ...specOf(job) })),
          ),
        enqueueIn: (manager, job) =>
          manager.query('SELECT id FROM graphile_worker.add_job($1, $2::json)', [
            QUEUE,
            JSON.stringify(job.payload),
          ]),
        close: async () => utils.release(),
      };
    },

    async work({ concurrency }, handler) {
      await run({
        logger,
        noHandleSignals: true,
        crontab: '',
        taskList: { [QUEUE]: (payload) => handler(payload as Payload) as Promise<void> },
        preset: {
          worker: {
            connectionString,
            concurrentJobs: concurrency,
            // The size that its own docs recommend.
            maxPoolSize: concurrency + 2,
            ...(size > 0 && batching),
          },
        },
      });
    },
  };
}
