import { parseJson, PgQueueError, refuseExtra } from '@pg-queue/common';
import type { Enqueued } from '../../enqueue/job-sender.js';
import type { JobId } from '../../model/job.js';
import { PermanentError } from '../../model/permanent-error.js';
import type { QueueRef, ResultOf } from '../../model/queue-definition.js';
import type { Core, Feature } from '../../run/feature.js';
import { assertDecoded } from '../../run/worker/assert-decoded.js';
import type { JobContext } from '../../run/worker/running-job.js';
import { enqueueFlows, readFlowInputs } from './calls.js';
import { draftFlow, type FlowJob } from './flow-graph.js';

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

/** They arrive as one string, and Node cannot make one of 512 MiB. */
const MOST_BYTES = 256 * 2 ** 20;

/** The results of the jobs that a flow job came after, by name. */
async function flowInputs({ attempt, services }: JobContext): Promise<object> {
  if (!attempt.inFlow && !attempt.compensatesId) {
    const message = `Job ${attempt.id} has no inputs: it was not enqueued by enqueueFlow.`;
    throw new PgQueueError('INVALID_STATE', message);
  }
  const inputs = await services.read(attempt, readFlowInputs, {
    id: attempt.shownId,
    mostBytes: MOST_BYTES,
  });
  if (!inputs) {
    throw new PermanentError(
      `The inputs of job ${attempt.id} are past the limit of ${MOST_BYTES} bytes. Store the data elsewhere and return its keys.`,
    );
  }
  return Object.fromEntries(
    inputs.map(([name, json, error]) => {
      assertDecoded(attempt, error ?? json, `The input "${name}"`);
      // Going on without it would compute a wrong answer, and no retry can bring it back.
      if (error) throw new PermanentError(`The input "${name}" is missing. ${error}`);
      return [name, json ? parseJson(json) : undefined];
    }),
  );
}
