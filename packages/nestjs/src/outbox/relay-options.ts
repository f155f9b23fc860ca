import type { InjectionToken } from '@nestjs/common';
import { callback, invalidOption, oneOf, type Rule, shape } from '@pg-queue/common';
import type { JobHandlerOptions } from '../jobs/job-handler.decorator.js';
import type { Job } from '../jobs/job.js';

/** What the relay publishes for a job, unless the option `message` says otherwise. */
export interface OutboxMessage<Payload = unknown> {
  /** The job's id. A message may arrive twice, and then has the same. */
  id: string;
  /** The job's `orderingKey`. */
  key?: string;
  payload: Payload;
}

/** The options of `outboxRelay`. */
export interface OutboxRelayOptions<Payload = unknown> {
  /** The injection token of a `ClientProxy`, such as its name in `ClientsModule`. */
  client: InjectionToken;
  /** The pattern, topic or subject. Default: the queue's name. */
  pattern?: string | ((job: Job<Payload>) => unknown);
  /** Makes the data to publish. Default: an `OutboxMessage`. */
  message?: (job: Job<Payload>) => unknown;
  /**
   * What a job waits for. `'broker'`, the default, emits, and fails the boot for a client whose
   * `emit` does not prove that the message is stored. `'reply'` sends, and waits for the consumer's
   * answer. `'emit'` takes the client's `emit` on trust.
   */
  confirm?: 'broker' | 'reply' | 'emit';
  /** Options of the relay's `@JobHandler`. */
  handler?: Omit<JobHandlerOptions, 'batch'>;
}

const client: Rule<InjectionToken> = (value, name) => {
  if (['string', 'symbol', 'function'].includes(typeof value)) return value as InjectionToken;
  throw invalidOption(name, 'the injection token of a ClientProxy', value);
};

const pattern: Rule<unknown> = (value, name) => {
  if ((typeof value === 'string' && value !== '') || typeof value === 'function') return value;
  throw invalidOption(name, 'text, or a function of the job', value);
};

/** `@JobHandler` checks the rest. */
const handler: Rule<unknown> = (value, name) => {
  if (typeof value === 'object' && value && !('batch' in value)) return value;
  throw invalidOption(name, 'handler options without batch', value);
};

export const checkRelayOptions = shape(
  { client, pattern, message: callback(), confirm: oneOf(['broker', 'reply', 'emit']), handler },
  ['client'],
);
