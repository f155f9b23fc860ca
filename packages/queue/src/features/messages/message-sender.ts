import {
  applySchema,
  encodeJson,
  type Executor,
  invalidOption,
  type Logger,
  parseOptions,
  performance,
  PgQueueError,
  record,
  refuseExtra,
  unchecked,
} from '@pg-queue/common';
import type { Enqueuer } from '../../enqueue/enqueuer.js';
import { checkSchemas, type Draft } from '../../enqueue/job-drafter.js';
import { type JobOptions, wholeJobRules } from '../../model/enqueue-options.js';
import { describeJobRef, type JobKey, type JobRef, parseJobRef } from '../../model/job-ref.js';
import { jobKey } from '../../model/limits.js';
import { type QueueDatabase, timeoutFor } from '../../store/calls/queue-database.js';
import { SharedStatement } from '../../store/calls/shared-statement.js';
import { MOST_UNREAD, type NewMessage, sendMessages, type SendReply, type Sent } from './calls.js';
import { messageDefinition, type MessageRef } from './message-definition.js';

/** The job that `sendTo` makes if none has the key. It has that key, and the key's group. */
export interface OrEnqueue<Payload = unknown> extends Omit<
  JobOptions,
  'unique' | 'debounce' | 'throttle' | 'group'
> {
  payload: Payload;
}

const RULES = { unique: jobKey, manager: unchecked, orEnqueue: record };

const keyless = wholeJobRules('here: the job gets its key and its group from the first argument');
const JOB_TO_MAKE = { ...keyless, group: keyless.unique };

/** Checks messages, and sends them in the caller's transaction, an ambient one, or none. */
export class MessageSender {
  private readonly shared = new SharedStatement<NewMessage, SendReply>({
    together: (messages) => this.store(messages),
    alone: async (message) => (await this.store([message]))[0] as SendReply,
    isRepeatable: false,
    sizeOf,
  });

  /** Without an `enqueuer` it joins no transaction, and makes no job. */
  constructor(
    private readonly database: QueueDatabase,
    private readonly maxPayloadBytes: number,
    private readonly enqueuer?: Enqueuer,
  ) {}

  /** Resolves to false if the job can never run again or is unknown, or the message is a repeat. */
  async sendTo(
    job: JobRef,
    ref: MessageRef,
    payload: unknown,
    options?: object,
    ...extra: []
  ): Promise<boolean> {
    refuseExtra(extra, 'sendTo', 'a job, a name, a payload and options');
    const { charset } = this.database;
    const { unique, manager, orEnqueue } = parseOptions(options, RULES, 'sendTo');
    const { name, schema } = messageDefinition(ref);
    const subject = `The payload of the message "${name}"`;
    const json = encodeJson(payload, { subject, maxBytes: this.maxPayloadBytes });
    const message = { ...parseJobRef(job), name, unique, payload: charset.escape(json) };
    charset.check({ job, name, unique }, 'sendTo');
    const draft = orEnqueue && this.draftFor(job, orEnqueue);
    const transaction = this.enqueuer?.transactionFor({ manager }, 'sendTo');
    if (schema) await applySchema(schema, JSON.parse(json), subject);

    const send = async (one: NewMessage): Promise<SendReply> =>
      transaction ? ((await this.store([one], transaction))[0] as SendReply) : this.shared.add(one);
    const reply = await (draft ? this.sendOrEnqueue(job, message, draft, send) : send(message));
    if (reply !== 'full') return reply === 'sent';
    throw new PgQueueError(
      'BACKLOG_FULL',
      `The message "${name}" was not sent: the ${describeJobRef(job)} is at the limit of ${MOST_UNREAD} unread messages.`,
    );
  }

  private draftFor(job: JobRef, given: Record<string, unknown>): Draft {
    const name = 'sendTo.orEnqueue';
    if (typeof job === 'string' || !this.enqueuer)
      throw invalidOption(`The job of ${name}`, '{ queue, key }', job);
    if (!('payload' in given)) throw invalidOption(`${name}.payload`, 'set', undefined);
    const draft = this.enqueuer.drafter.one(job.queue, given.payload, given, JOB_TO_MAKE, name);
    if (job.group) draft.options = { ...draft.options, group_key: job.group };
    return draft;
  }

  /** The job passes `beforeEnqueue` now, even if it is made only when another ends. */
  private async sendOrEnqueue(
    job: JobRef,
    message: NewMessage,
    draft: Draft,
    send: (message: NewMessage) => Promise<SendReply>,
  ): Promise<Sent | undefined> {
    await checkSchemas([draft]);
    const replies = await this.enqueuer?.wrapped([draft], async () => {
      const { group_key = null, ...orOptions } = draft.options ?? {};
      const group = (job as JobKey).group === undefined ? group_key : message.group;
      const orPayload = this.database.charset.escape(draft.json);
      return [
        (await send({ ...message, group, orPayload, orOptions })) as Exclude<SendReply, Sent>,
      ];
    });
    return replies?.[0]?.reply;
  }

  private store(messages: NewMessage[], via?: Executor): Promise<SendReply[]> {
    const timeoutMs = timeoutFor(sizeOf(messages[0] as NewMessage));
    return this.database.call(sendMessages, { messages, isBrief: !via }, { via, timeoutMs });
  }
}

function sizeOf({ payload, orPayload = '' }: NewMessage): number {
  return payload.length + orPayload.length;
}

type Left = [queue: string, id: string, count: number, name: string, keeperId?: string];

const MOST_LOGGED = { entries: 25, inMs: 10_000 };

/** Gives the listener that logs what forward_messages says of these queues' jobs. */
export function unreadLogger(
  logger: Logger,
  queues: { has(queue: string): boolean },
): (text: string) => void {
  let window = { until: 0, entries: 0 };
  return (text) => {
    const [queue, id, count, name, keeperId] = JSON.parse(text) as Left;
    if (!queues.has(queue)) return;
    const now = performance.now();
    if (now > window.until) window = { until: now + MOST_LOGGED.inMs, entries: 0 };
    if (++window.entries > MOST_LOGGED.entries) return;
    const what = count === 1 ? `the message "${name}"` : `${count} messages, such as "${name}",`;
    const kept = keeperId ? ` It is gone, so job ${keeperId} shows what it was sent.` : '';
    const more =
      window.entries === MOST_LOGGED.entries
        ? ' Further ones are not logged for a few seconds.'
        : '';
    logger.warn(
      `Job ${id} of "${queue}" has ended with ${what} unread.${kept} With orEnqueue, a new job would receive what this one has not.${more}`,
    );
  };
}
