import { messageOf, PgQueueError, shape, text } from '@pg-queue/common';
import {
  type BulkOptions,
  type BulkReport,
  type Enqueued,
  type LimitOverrides,
  roundedNumbers,
} from '@pg-queue/queue';
import type { Redactor } from '../redaction/redactor.js';
import { checkMessage } from './message-check.js';
import type { Input } from './reads.js';
import { type Filters, refusal, SELECTION_RULES } from './selection.js';
import type { DashboardSources } from './sources.js';

type Verb = 'retry' | 'cancel' | 'delete';

type Removal = 'unsubscribe' | 'removeOnJobDead';

/** What the page can do, and what each resolves to. */
export type Outcomes = { runSchedule: Enqueued } & Record<`${Verb}Many`, BulkReport> &
  Record<Verb | 'retryWith' | 'send' | Removal | `${'pause' | 'resume'}Schedule`, boolean> &
  Record<'pause' | 'resume' | 'setLimits' | 'resetLimits', void>;

export type WriteName = keyof Outcomes;

type Writes = { [Name in WriteName]: (input: Input, bulk: BulkOptions) => Promise<Outcomes[Name]> };

const selectionShape = shape(SELECTION_RULES, ['state']);

/** An action on a job, a queue's rules or a schedule must carry the stamp that its viewer saw. */
const stamped = (options: Input): { stamp: string } => ({
  ...options,
  stamp: text(20)(options.stamp, 'stamp'),
});

const conflict = (message: string): PgQueueError => new PgQueueError('INVALID_STATE', message);

export function createWrites(
  sources: DashboardSources,
  redactor: Redactor,
  filters: Filters,
): Writes {
  const { admin, insights, schedules, selections } = sources;
  const one =
    (verb: Verb) =>
    async ({ id, stamp }: Input) =>
      admin[verb](id as string, stamped({ stamp }));
  const many = (verb: Verb) => async (input: Input, bulk: BulkOptions) => {
    if ('stamps' in input) return selections.changeChosen(verb, input.stamps);
    const selection = selectionShape(input, 'selection');
    if (!selection.queue && !selection.tag) throw refusal('Choose a queue or a tag.');
    if (verb === 'retry' && selection.state !== 'dead') {
      throw refusal('Only dead jobs can be retried all at once.');
    }
    return selections.change(verb, await filters.toActOn(selection), bulk);
  };

  return {
    retry: one('retry'),
    cancel: one('cancel'),
    delete: one('delete'),
    retryMany: many('retry'),
    cancelMany: many('cancel'),
    deleteMany: many('delete'),
    async retryWith(input) {
      // The page has only the redacted payload, which would replace the real one.
      if (redactor.isActive) throw refusal('With redaction on, a payload cannot be edited.');
      return selections.retryWith(input.id as string, stamped(input).stamp, payloadIn(input.json));
    },
    async send({ id, name, step, json, isUnchecked }) {
      const payload = payloadIn(json);
      const job = await admin.getJob(id as string);
      const wait = job?.waitingFor.find(
        (one) => one.step === step && one.names?.includes(name as string),
      );
      // A wait stays open until the job runs, although its message has come.
      const isAnswered = job?.unreadMessages.some(
        (one) => !one.misfit && wait?.names?.includes(one.name),
      );
      if (job && wait && !isAnswered) {
        if (isUnchecked !== true)
          checkMessage(await insights.messageSchema(job.id, name as string), payload);
        // Of two viewers who saw one wait, the key lets only one answer it, unless that answer is set aside.
        const unique = `dashboard ${job.unreadMessages.filter((one) => one.misfit).length} ${wait.step.slice(-100)}`;
        if (await sources.messages.sendTo(job.id, name as string, payload, { unique })) return true;
      }
      throw conflict('Nothing was sent: that wait has been answered, or has ended.');
    },
    unsubscribe: ({ queue, topic }) => admin.removeSubscription(queue as string, topic as string),
    async removeOnJobDead({ queue }) {
      if ((await admin.stats(queue as string)).served)
        throw conflict('A running process has this method. Take it out of the code first.');
      return admin.removeOnJobDead(queue as string);
    },
    pause: ({ queue, ...rest }) => admin.pause(queue as string, stamped(rest)),
    resume: ({ queue, ...rest }) => admin.resume(queue as string, stamped(rest)),
    setLimits: ({ queue, limits, ...rest }) =>
      admin.setLimits(queue as string, limits as LimitOverrides, stamped(rest)),
    resetLimits: ({ queue, ...rest }) => admin.resetLimits(queue as string, stamped(rest)),
    pauseSchedule: ({ name, stamp }) => schedules.pause(name as string, stamped({ stamp })),
    resumeSchedule: ({ name, stamp }) => schedules.resume(name as string, stamped({ stamp })),
    runSchedule: ({ name, stamp }) => schedules.runNow(name as string, stamped({ stamp })),
  };
}

function payloadIn(json: unknown): unknown {
  if (typeof json !== 'string') throw refusal('The payload is empty. Type it as JSON.');
  let payload: unknown;
  try {
    payload = JSON.parse(json);
  } catch (error) {
    throw refusal(`The payload cannot be read as JSON. ${messageOf(error)}`);
  }
  const [rounded] = roundedNumbers(json);
  if (rounded) throw refusal(`The number ${rounded} would lose digits. Put it in quotes.`);
  return payload;
}
