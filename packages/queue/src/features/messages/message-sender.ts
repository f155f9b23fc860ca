import {
  applySchema,
  encodeJson,
  type Executor,
  parseOptions,
  PgQueueError,
  refuseExtra,
  unchecked,
} from '@pg-queue/common';
import type { EngineHost } from '../../model/host.js';
import { describeJobRef, type JobRef, parseJobRef } from '../../model/job-ref.js';
import { jobKey } from '../../model/limits.js';
import { type QueueDatabase, timeoutFor } from '../../store/calls/queue-database.js';
import { SharedStatement } from '../../store/calls/shared-statement.js';
import { MOST_UNREAD, type NewMessage, sendMessages, type SendReply } from './calls.js';
import { messageDefinition, type MessageRef } from './message-definition.js';

const RULES = { unique: jobKey, manager: unchecked };

/** Checks messages, and sends them in the caller's transaction, an ambient one, or none. */
export class MessageSender {
  private readonly shared = new SharedStatement<NewMessage, SendReply>({
    together: (messages) => this.store(messages),
    alone: async (message) => (await this.store([message]))[0] as SendReply,
    isRepeatable: false,
    sizeOf: ({ payload }) => payload.length,
  });

  constructor(
    private readonly database: QueueDatabase,
    private readonly maxPayloadBytes: number,
    private readonly transactionOf?: EngineHost['transactionOf'],
  ) {}

  /** Resolves to false if the job has ended or is unknown, or the message is a repeat. */
  async sendTo(
    job: JobRef,
    ref: MessageRef,
    payload: unknown,
    options?: object,
    ...extra: []
  ): Promise<boolean> {
    refuseExtra(extra, 'sendTo', 'a job, a name, a payload and options');
    const { charset } = this.database;
    const { unique, manager } = parseOptions(options, RULES, 'sendTo');
    const { name, schema } = messageDefinition(ref);
    const subject = `The payload of the message "${name}"`;
    const json = encodeJson(payload, { subject, maxBytes: this.maxPayloadBytes });
    const message = { ...parseJobRef(job), name, unique, payload: charset.escape(json) };
    charset.check({ job, name, unique }, 'sendTo');
    const transaction = this.transactionOf?.(manager);
    if (schema) await applySchema(schema, JSON.parse(json), subject);

    const reply = transaction
      ? (await this.store([message], transaction))[0]
      : await this.shared.add(message);
    if (reply !== 'full') return reply === 'sent';
    throw new PgQueueError(
      'BACKLOG_FULL',
      `The message "${name}" was not sent: the ${describeJobRef(job)} is at the limit of ${MOST_UNREAD} unread messages.`,
    );
  }

  private store(messages: NewMessage[], via?: Executor): Promise<SendReply[]> {
    const timeoutMs = timeoutFor(messages[0]?.payload.length ?? 0);
    return this.database.call(sendMessages, { messages, isBrief: !via }, { via, timeoutMs });
  }
}
