import {
  applySchema,
  encodeJson,
  invalidOption,
  isThenable,
  type JsonLimits,
  PgQueueError,
  type StandardSchemaV1,
  unchecked,
} from '../../../common/src/index.js';
import type { FlowNode } from '../flows/flow-graph.js';
import { queueName, type QueueRef, schemaOf } from '../job/queue-definition.js';
import { JOB_RULES, storedOptions, type StoredOptions } from './enqueue-options.js';

/** A checked job that is ready to be sent. */
export interface Draft {
  queue: string;
  /** The payload as JSON. */
  json: string;
  options: StoredOptions | undefined;
  schema: StandardSchemaV1 | undefined;
  /** Only in a flow. */
  node?: FlowNode;
}

/** What one call may carry. Postgres takes 1 GB in a statement, and a string about half of that. */
const MOST_JOBS_PER_CALL = 1_000_000;
const MOST_BYTES_PER_CALL = 256 * 2 ** 20;

const SINGLE_RULES = { ...JOB_RULES, manager: unchecked };
export const BULK_RULES = { ...JOB_RULES, payload: unchecked };

/** Checks callers' input and turns it into drafts, before any SQL is sent. */
export class JobDrafter {
  constructor(private readonly maxPayloadBytes: number) {}

  one(
    queue: QueueRef,
    payload: unknown,
    options: unknown,
    rules: typeof JOB_RULES = SINGLE_RULES,
    name = 'enqueue',
  ): Draft {
    const queueText = queueName(queue);
    return {
      queue: queueText,
      options: options === undefined ? undefined : storedOptions(options, rules, name),
      json: encodeJson(payload, this.limitsFor(queueText)),
      schema: schemaOf(queue),
    };
  }

  many(queueRef: QueueRef, jobs: unknown): Draft[] {
    const queue = queueName(queueRef);
    const schema = schemaOf(queueRef);
    const limits = this.limitsFor(queue);
    if (!Array.isArray(jobs) || jobs.length > MOST_JOBS_PER_CALL) {
      throw invalidOption(
        'The jobs of enqueueMany',
        `a list of at most ${MOST_JOBS_PER_CALL}`,
        jobs,
      );
    }
    const budget = new CallBudget('enqueueMany');
    return Array.from(jobs as unknown[], (job, index) => {
      try {
        if (typeof job !== 'object' || job === null || !('payload' in job)) {
          throw new PgQueueError('INVALID_OPTION', 'It has no payload. Write it as { payload }.');
        }
        const isPlain = Object.keys(job).length === 1;
        const options = isPlain ? undefined : storedOptions(job, BULK_RULES, 'job');
        return budget.spend({ queue, json: encodeJson(job.payload, limits), options, schema });
      } catch (error) {
        throw atPlace(`enqueueMany, job at index ${index}`, error);
      }
    });
  }

  private limitsFor(queue: string): JsonLimits {
    return { subject: `The payload for "${queue}"`, maxBytes: this.maxPayloadBytes };
  }
}

/** Refuses a call as soon as its jobs add up to too much. */
export class CallBudget {
  private bytes = 0;

  constructor(private readonly call: string) {}

  spend(draft: Draft): Draft {
    this.bytes += weightOf(draft);
    if (this.bytes <= MOST_BYTES_PER_CALL) return draft;
    const message = `One ${this.call} takes at most ${MOST_BYTES_PER_CALL} bytes. Make several calls in one transaction.`;
    throw new PgQueueError('PAYLOAD_TOO_LARGE', message);
  }
}

/** About the bytes that a draft takes in a statement. */
export function weightOf({ json, options }: Draft): number {
  if (!options) return json.length + 1;
  const keys =
    (options.group_key?.length ?? 0) +
    (options.ordering_key?.length ?? 0) +
    ((options.dedupe_key ?? options.throttle_key)?.length ?? 0);
  return json.length + keys + (options.meta ? JSON.stringify(options.meta).length : 0) + 100;
}

/** Checks each payload as a worker will see it: after its trip through JSON. */
export async function checkSchemas(
  drafts: readonly Draft[],
  placeOf?: (index: number) => string,
): Promise<void> {
  for (const [index, { schema, json, queue }] of drafts.entries()) {
    try {
      const output = schema && applySchema(schema, JSON.parse(json), `The payload for "${queue}"`);
      if (isThenable(output)) await output;
    } catch (error) {
      throw placeOf ? atPlace(placeOf(index), error) : error;
    }
  }
}

/** Says which of a call's jobs an error of ours is about. */
export function atPlace(place: string, error: unknown): unknown {
  return error instanceof PgQueueError
    ? new PgQueueError(error.code, `${place}: ${error.message}`)
    : error;
}
