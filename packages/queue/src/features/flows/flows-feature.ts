import { refuseExtra } from '@pg-queue/common';
import type { Enqueued } from '../../enqueue/job-sender.js';
import type { JobId } from '../../model/job.js';
import type { QueueRef, ResultOf } from '../../model/queue-definition.js';
import type { Core, Feature } from '../../run/feature.js';
import { enqueueFlows } from './calls.js';
import { draftFlow, type FlowJob } from './flow-graph.js';
import { flowInputs } from './flow-inputs.js';

declare module '../../run/feature.js' {
  interface FeatureJob<Manager> {
    /** In a flow, the results of the jobs that this one came after, by name. */
    inputs<Inputs = Record<string, unknown>>(): Promise<Inputs>;
  }
  interface FeatureQueue<Via> extends Pick<FlowsFeature<Via>, 'enqueueFlow'> {}
}

/** Graphs of jobs, in which each starts once those before it have completed. */
export class FlowsFeature<Via extends object> implements Feature {
  static readonly queueMethods = ['enqueueFlow'];
  readonly jobMethods = { inputs: flowInputs };

  constructor(private readonly core: Core) {}

  /** Enqueues a graph of named jobs, all or none. Each starts once those in its `after` have completed. */
  async enqueueFlow<Queues extends Record<string, QueueRef>>(
    flow: { [Name in keyof Queues]: FlowJob<Queues[Name]> },
    options?: Via,
    ...extra: []
  ): Promise<{ [Name in keyof Queues]: JobId<ResultOf<Queues[Name]>> }> {
    refuseExtra(extra, 'enqueueFlow', 'a flow and options');
    const { enqueuer } = this.core;
    const { drafts, names } = draftFlow(flow, enqueuer.drafter);
    const enqueued = await enqueuer.enqueueTogether(drafts, enqueueFlows, {
      transaction: enqueuer.transactionFor(options, 'enqueueFlow'),
      labelOf: (index) => `enqueueFlow, job "${names[index]}"`,
    });
    const ids = names.map((name, index) => [name, (enqueued[index] as Enqueued).id]);
    return Object.fromEntries(ids) as Record<keyof Queues, string>;
  }
}
