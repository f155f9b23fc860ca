import { isDeepStrictEqual } from 'node:util';
import {
  applySchema,
  decodeRichJson,
  describeFailure,
  type Duration,
  hasCode,
  invalidOption,
  parseJson,
  parseOptions,
  type Rule,
  unchecked,
} from '@pg-queue/common';
import { errorRecord } from '../../model/error-record.js';
import { describe } from '../../run/ownership/attempt.js';
import { assertDecoded } from '../../run/worker/assert-decoded.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { SharedStatement } from '../../store/calls/shared-statement.js';
import type { Entry } from '../steps/entry.js';
import type { DeployOptions, Offer, WaitRequest } from '../steps/journal-calls.js';
import { CHECKED, checkedOf, withStoredParts } from '../steps/seen-payloads.js';
import { DEPLOY_RULES, waitLength } from '../steps/steps.js';
import type { Workflow } from '../steps/workflow.js';
import { type Asked, type Peeked, peekMessages, setMessageAside } from './calls.js';
import {
  type Message,
  messageDefinition,
  type MessageDefinition,
  type MessageRef,
} from './message-definition.js';

/** The options of `job.receive`. */
export interface ReceiveOptions<Ref extends MessageRef = MessageRef> extends DeployOptions {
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

/** The timeout is checked only when the wait begins, since a replay may work out another. */
const RULES = { ...DEPLOY_RULES, names, timeout: unchecked };

/** Serves `job.receive` for all of a process's jobs. */
export class MessageReceiver {
  private readonly shared = new SharedStatement<Asked, Peeked | false>({
    together: (receives) => this.database.call(peekMessages, { receives }),
    alone: async (asked) =>
      (await this.database.call(peekMessages, { receives: [asked] }))[0] ?? false,
    isRepeatable: true,
  });

  constructor(
    private readonly database: QueueDatabase,
    private readonly maxBytes: number,
  ) {}

  receive(workflow: Workflow, ref: MessageRef, options?: object): WaitRequest {
    const own = messageDefinition(ref);
    const { names: wanted = [own], timeout, ...rest } = parseOptions(options, RULES, 'job.receive');
    return workflow.wait({
      ...rest,
      kind: 'receive',
      name: own.name,
      names: wanted.map(({ name }) => name),
      begin: () =>
        timeout === undefined ? {} : { waitMs: waitLength(timeout, 'job.receive.timeout') },
      look: (entry) => this.look(workflow, entry, wanted),
      resultOf: (entry) => messageOf(entry, wanted, workflow.journal.entries.get(noteFor(entry))),
    });
  }

  /** The oldest unread message that fits its schema. Those before it that do not are set aside. */
  private async look(
    workflow: Workflow,
    entry: Entry,
    wanted: MessageDefinition[],
  ): Promise<Offer | undefined> {
    const { attempt } = workflow.context;
    const names = wanted.map(({ name }) => name);
    for (;;) {
      const { unread } = workflow;
      workflow.unread = undefined;
      const peeked =
        unread && isDeepStrictEqual(unread.names, names)
          ? (unread.message as Peeked)
          : await this.shared.add({ id: attempt.id, names });
      if (!peeked) return noteSchemas(workflow, wanted);
      const { id, name, json, sentAt } = peeked;
      assertDecoded(attempt, json, `The message "${name}"`);
      const offer = { takes: id, at: sentAt, message: name, result: json, isRaw: true };
      const { schema } = wanted.find((one) => one.name === name) ?? {};
      if (!schema) return offer;
      const payload = parseJson(json);
      try {
        const output = await applySchema(schema, payload, `The payload of the message "${name}"`);
        const checked = checkedOf(payload, output, this.maxBytes);
        const subject = `The message "${name}"`;
        if (!checked.isRaw)
          return { ...offer, result: workflow.encode(output, subject), isRaw: undefined };
        workflow.journal.writer.note(noteFor(entry), checked);
        return offer;
      } catch (error) {
        if (!hasCode(error, 'INVALID_PAYLOAD')) throw error;
        const reason = JSON.stringify(errorRecord(error).message);
        const misfit = { id: attempt.id, name, messageId: id, error: reason };
        await this.database.call(setMessageAside, misfit);
        const what = `${describe(attempt)} has set a message aside, and goes on waiting`;
        workflow.shared.logger.warn(
          describeFailure(what, error, { payload, fields: { jobId: attempt.id } }),
        );
      }
    }
  }
}

/** Standard JSON Schema, which Zod and ArkType offer beside Standard Schema. */
interface WithJsonSchema {
  '~standard': { jsonSchema: { input: (options: object) => unknown } };
}

/** The JSON Schema that allows anything. */
const ANYTHING = 'true';
const jsonSchemas = new WeakMap<object, string>();

function jsonSchemaOf(schema: object): string {
  try {
    const { jsonSchema } = (schema as WithJsonSchema)['~standard'];
    // Without this, one member that JSON Schema cannot express, such as a date, makes Zod give none at all.
    const libraryOptions = { unrepresentable: 'any' };
    return JSON.stringify(jsonSchema.input({ target: 'draft-2020-12', libraryOptions }));
  } catch {
    // Its library gives none, or JSON Schema cannot express it.
    return ANYTHING;
  }
}

/** The dashboard and the CLI have none of the app's code, so a job that waits stores what it would accept. */
function noteSchemas({ journal }: Workflow, wanted: MessageDefinition[]): undefined {
  for (const { name: message, schema } of wanted) {
    if (schema && !jsonSchemas.has(schema)) jsonSchemas.set(schema, jsonSchemaOf(schema));
    const [name, result] = [`\x1fschema ${message}`, schema ? jsonSchemas.get(schema) : ANYTHING];
    if (result !== (journal.entries.get(name)?.result ?? ANYTHING))
      journal.writer.note(name, { result });
  }
}

/** The name of the note with those parts of a schema's output that can be stored. */
const noteFor = ({ name }: Entry): string => `${CHECKED}message ${name}`;

function messageOf(
  { message: name, result, isRaw }: Entry,
  wanted: MessageDefinition[],
  note?: Entry,
): Message | null | Promise<Message> {
  if (!name) return null;
  if (!isRaw) return { name, payload: result == null ? undefined : decodeRichJson(result) };
  const payload = parseJson(result as string);
  const { schema } = wanted.find((one) => one.name === name) ?? {};
  if (!schema) return { name, payload };
  // Only the schema can make this output again. A newer one does not get to refuse what was received.
  return Promise.resolve(schema['~standard'].validate(payload)).then((checked) => ({
    name,
    payload: withStoredParts(checked.issues ? payload : checked.value, note),
  }));
}
