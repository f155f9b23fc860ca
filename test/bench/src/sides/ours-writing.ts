import { Injectable, type INestApplicationContext } from '@nestjs/common';
import { JobHandler, QueueService } from 'nestjs-pg-queue';
import type { Batch, HandlerOptions, Job } from 'nestjs-pg-queue';
import { DataSource, type EntityManager } from 'typeorm';
import { times } from '../../../support/times.js';
import { inLoops } from '../measure.js';
import { layerOf } from './layers.js';
import { boot } from './ours.js';
import { QUEUE, type Payload, type Setup } from './side.js';
import type { Workflow, WorkflowContext, WorkflowSide } from './workflows.js';
import { CONCURRENCY, INSERT_MANY, INSERT_ONE, type Tally } from './writing.js';

function bootWith<Input>(
  setup: Setup,
  options: HandlerOptions,
  handler: (input: Input, batch: Batch) => unknown,
): Promise<INestApplicationContext> {
  @Injectable()
  class BenchHandler {
    @JobHandler(QUEUE, options)
    handle(input: Input, batch: Batch): unknown {
      return handler(input, batch);
    }
  }
  return boot(setup, { providers: [BenchHandler] });
}

function contextOf(job: Job): WorkflowContext {
  return {
    step: (name, work) => job.step(name, work) as ReturnType<typeof work>,
    undoableStep: (name, work, compensate) =>
      job.step(name, work, { compensate }) as ReturnType<typeof work>,
    sleep: (name, ms) => job.sleep(name, ms),
    receive: async (name) => (await job.receive(name))?.payload,
    async children(count) {
      const outcomes = await job.children(
        'all',
        times(count, (n) => ({ queue: QUEUE, payload: { n } })),
      );
      return outcomes.map((outcome) => outcome.state === 'completed' && outcome.result);
    },
  };
}

export async function openWorkflow(
  setup: Setup,
  workflow: Workflow,
  concurrency: number,
): Promise<WorkflowSide> {
  const app = await bootWith(setup, { concurrency }, (job: Job<Payload>) =>
    workflow(contextOf(job), job.payload.n),
  );
  const queue = app.get(QueueService);
  const begin = async (n: number): Promise<string> => (await queue.enqueue(QUEUE, { n })).id;
  return { begin, start: begin, send: (id, name, payload) => queue.sendTo(id, name, payload) };
}

/** Inserts `count` rows, in the way that the side's name says. */
export async function write(setup: Setup, count: number, tally: Tally): Promise<void> {
  const insert = (manager: EntityManager, n: number): Promise<void> =>
    manager.query(INSERT_ONE, [n]).then(() => undefined);

  if (setup.layer) {
    const layer = await layerOf(setup);
    const inserting = (n: number) => async (tx: object) =>
      void (await layer.run(tx, INSERT_ONE, n));
    await (setup.side === 'ours-no-queue'
      ? inLoops(CONCURRENCY, count, (n) => tally(1, () => layer.transaction(inserting(n))))
      : bootWith(setup, { concurrency: CONCURRENCY }, (job: Job<Payload>) =>
          tally(1, () => job.completeWith(inserting(job.payload.n))),
        ));
  } else if (setup.side === 'ours-no-queue') {
    const db = (await boot(setup)).get(DataSource);
    await inLoops(CONCURRENCY, count, (n) =>
      tally(1, () => db.transaction((manager) => insert(manager, n))),
    );
  } else if (setup.side === 'ours-batch') {
    const options = { concurrency: CONCURRENCY, batch: { size: 500 } };
    await bootWith(setup, options, (jobs: Job<Payload>[], batch) =>
      tally(jobs.length, () =>
        batch.completeWith(async (manager) => {
          await manager.query(INSERT_MANY, [jobs.map((job) => job.payload.n)]);
        }),
      ),
    );
  } else {
    await bootWith(setup, { concurrency: CONCURRENCY }, (job: Job<Payload>) =>
      tally(1, () => job.completeWith((manager) => insert(manager, job.payload.n))),
    );
  }
}
