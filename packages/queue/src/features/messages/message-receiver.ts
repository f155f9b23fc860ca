import {
  applySchema,
  type Duration,
  duration,
  hasCode,
  invalidOption,
  parseJson,
  parseOptions,
  type Rule,
} from '@pg-queue/common';
import { PermanentError } from '../../model/permanent-error.js';
import { type Attempt, notOwned } from '../../run/ownership/attempt.js';
import { assertDecoded } from '../../run/worker/assert-decoded.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { SharedStatement } from '../../store/calls/shared-statement.js';
import type { StoredStep } from '../steps/calls.js';
import type { Looked, Steps } from '../steps/steps.js';
import { type Receive, receiveMessages } from './calls.js';
import {
  type Message,
  messageDefinition,
  type MessageDefinition,
  type MessageRef,
} from './message-definition.js';

/** The options of `job.receive`. */
export interface ReceiveOptions<Ref extends MessageRef = MessageRef> {
  /** The messages to wait for. Default: the one with the step's name. */
  names?: readonly Ref[];
  /** Counts from the first run that gets here. Default: none. */
  timeout?: Duration;
}

const MOST_NAMES = 100;

const names: Rule<MessageDefinition[]> = (value, name) => {
  if (Array.isArray(value) && value.length > 0 && value.length <= MOST_NAMES)
    return value.map(messageDefinition);
  throw invalidOption(name, `a list of 1 to ${MOST_NAMES} messages`, value);
};

const RULES = { names, timeout: duration() };

type Asking = Receive & { attempt: Attempt };

/** Serves `job.receive` for all of a process's jobs, many in one commit. */
export class MessageReceiver {
  private readonly shared = new SharedStatement<Asking, StoredStep>({
    together: (asked) => this.ask(asked, false),
    alone: async (asking) => {
      asking.attempt.assertActive();
      const [reply] = await this.ask([asking], true);
      if (!reply) throw notOwned(asking.attempt);
      return reply;
    },
    isRepeatable: true,
  });

  constructor(private readonly database: QueueDatabase) {}

  async receive(
    attempt: Attempt,
    steps: Steps,
    ref: MessageRef,
    options?: object,
  ): Promise<Message | null> {
    const own = messageDefinition(ref);
    const { names: wanted = [own], timeout } = parseOptions(options, RULES, 'job.receive');
    const asking = {
      attempt,
      step: own.name,
      names: wanted.map(({ name }) => name),
      timeoutMs: timeout,
    };

    const { message, json } = await steps.wait(
      own.name,
      'receive',
      async (stored): Promise<Looked<StoredStep>> => {
        const isAnswered = stored && !stored.isOpen;
        if (!isAnswered && attempt.compensatesId) return { leftMs: null };
        const step = isAnswered ? stored : await this.shared.add(asking);
        return step.isOpen ? { leftMs: step.sleepMs } : { value: step, endedAt: step.endedAt };
      },
    );
    if (!message) return null;
    assertDecoded(attempt, json, `The message "${message}"`);
    const { schema } = wanted.find(({ name }) => name === message) ?? {};
    const payload = parseJson(json as string);
    try {
      const subject = `The payload of the message "${message}"`;
      return {
        name: message,
        payload: schema ? await applySchema(schema, payload, subject) : payload,
      };
    } catch (error) {
      // The message is stored as this step, so each retry would get the same one.
      throw hasCode(error, 'INVALID_PAYLOAD') ? new PermanentError(error.message) : error;
    }
  }

  private ask(asked: Asking[], waits: boolean): Promise<(StoredStep | null)[]> {
    const { term } = (asked[0] as Asking).attempt.claim;
    // A ticket proves ownership only within its term.
    if (asked.some(({ attempt }) => attempt.claim.term !== term)) return Promise.resolve([]);
    const receives = asked.map(({ attempt, ...receive }) => ({
      ...receive,
      id: attempt.id,
      ticket: attempt.claim.ticket,
    }));
    return this.database.call(receiveMessages, { process: term.processId, receives, waits });
  }
}
