import {
  applySchema,
  Charset,
  encodeJson,
  invalidOption,
  isThenable,
  type JsonLimits,
  PgQueueError,
  type StandardSchemaV1,
  unchecked,
} from '@pg-queue/common';
import { JOB_RULES, type StoredOptions, storedOptions } from '../model/enqueue-options.js';
import { kindOf, queueOf, type QueueRef, schemaOf } from '../model/queue-definition.js';
import { draftAll } from './call-size.js';

/** A checked job that is ready to be sent. */
export interface Draft {
  queue: string;
  /** The payload as JSON. */
  json: string;
  options: StoredOptions | undefined;
  schema: StandardSchemaV1 | undefined;
  /** For the `EnqueueFunction` of the feature that made it. */
  featureOptions?: object;
}

const MOST_JOBS_PER_CALL = 1_000_000;

export const SINGLE_RULES = { ...JOB_RULES, manager: unchecked };
export const BULK_RULES = { ...JOB_RULES, payload: unchecked };

/** Checks callers' input and turns it into drafts, before any SQL is sent. */
export class JobDrafter {
  constructor(
    private readonly maxPayloadBytes: number,
    private readonly charset = new Charset(),
  ) {}

  one(
    queue: QueueRef,
    payload: unknown,
    options: unknown,
    rules: typeof JOB_RULES = SINGLE_RULES,
    name = 'enqueue',
  ): Draft {
    const queueText = this.queueOf(queue);
    return {
      queue: queueText,
      options: withKind(
        queue,
        options === undefined ? undefined : this.optionsOf(options, rules, name),
      ),
      json: encodeJson(payload, this.limitsFor(queueText)),
      schema: schemaOf(queue),
    };
  }

  many(queueRef: QueueRef, jobs: unknown, call = 'enqueueMany'): Draft[] {
    const queue = this.queueOf(queueRef);
    const schema = schemaOf(queueRef);
    const limits = this.limitsFor(queue);
    if (!Array.isArray(jobs) || jobs.length > MOST_JOBS_PER_CALL) {
      throw invalidOption(`The jobs of ${call}`, `a list of at most ${MOST_JOBS_PER_CALL}`, jobs);
    }
    return draftAll(call, jobs as unknown[], (job, index) => {
      try {
        if (typeof job !== 'object' || job === null || !('payload' in job)) {
          throw new PgQueueError('INVALID_OPTION', 'It has no payload. Write it as { payload }.');
        }
        const isPlain = Object.keys(job).length === 1;
        const options = withKind(
          queueRef,
          isPlain ? undefined : this.optionsOf(job, BULK_RULES, 'job'),
        );
        return { queue, json: encodeJson(job.payload, limits), options, schema };
      } catch (error) {
        throw withLabel(`${call}, job at index ${index}`, error);
      }
    });
  }

  private queueOf(ref: QueueRef): string {
    const queue = queueOf(ref);
    this.charset.check(kindOf(ref), 'The kind', 'INVALID_NAME');
    this.charset.check(queue, 'The queue name', 'INVALID_NAME');
    return queue;
  }

  optionsOf(given: unknown, rules: typeof JOB_RULES, name: string): StoredOptions | undefined {
    const stored = storedOptions(given, rules, name);
    if (!stored) return undefined;
    const options = given as Record<string, unknown>;
    for (const key in options) {
      if (key in JOB_RULES) this.charset.check(options[key], `${name}.${key}`);
    }
    return stored;
  }

  private limitsFor(queue: string): JsonLimits {
    return { subject: `The payload for "${queue}"`, maxBytes: this.maxPayloadBytes };
  }
}

/** Adds the kind that a definition names. */
export function withKind(
  queue: QueueRef,
  options: StoredOptions | undefined,
): StoredOptions | undefined {
  const kind = kindOf(queue, options?.kind);
  return kind === options?.kind ? options : { ...options, kind };
}

/** Checks each payload as a worker will see it: after its trip through JSON. */
export async function checkSchemas(
  drafts: readonly Draft[],
  labelOf?: (index: number) => string,
): Promise<void> {
  for (const [index, { schema, json, queue }] of drafts.entries()) {
    try {
      const output = schema && applySchema(schema, JSON.parse(json), `The payload for "${queue}"`);
      if (isThenable(output)) await output;
    } catch (error) {
      throw labelOf ? withLabel(labelOf(index), error) : error;
    }
  }
}

/** Says which of a call's jobs an error of ours is about. */
export function withLabel(label: string, error: unknown): unknown {
  return error instanceof PgQueueError
    ? new PgQueueError(error.code, `${label}: ${error.message}`)
    : error;
}
