import { refuseExtra } from '@pg-queue/common';
import type { Enqueued } from '../../enqueue/job-sender.js';
import type { Core, Feature } from '../../run/feature.js';
import { enqueueFlows } from './calls.js';
import { draftFlow } from './flow-graph.js';
import { flowInputs } from './flow-inputs.js';

/** The method that flows add to a job. */
export interface FlowMethods {
  /** In a flow, the results of the jobs that this one came after, by name. */
  inputs<Inputs = Record<string, unknown>>(): Promise<Inputs>;
}

/** Graphs of jobs, in which each starts once those before it have completed. */
export class FlowsFeature implements Feature {
  readonly jobMethods = { inputs: flowInputs };

  constructor(private readonly core: Core) {}

  /** Resolves to the jobs' ids, by name. */
  async enqueue(flow: unknown, options?: object, ...extra: []): Promise<Record<string, string>> {
    refuseExtra(extra, 'enqueueFlow', 'a flow and options');
    const { enqueuer } = this.core;
    const { drafts, names } = draftFlow(flow, enqueuer.drafter);
    const enqueued = await enqueuer.enqueueTogether(drafts, enqueueFlows, {
      transaction: enqueuer.transactionFor(options, 'enqueueFlow'),
      labelOf: (index) => `enqueueFlow, job "${names[index]}"`,
    });
    return Object.fromEntries(names.map((name, index) => [name, (enqueued[index] as Enqueued).id]));
  }
}
