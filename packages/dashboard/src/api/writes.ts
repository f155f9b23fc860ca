import { isDeepStrictEqual } from 'node:util';
import { messageOf, PgQueueError, shape, text } from '@pg-queue/common';
import {
  type BulkOptions,
  type BulkReport,
  type Enqueued,
  type LimitOverrides,
  roundedNumbers,
} from '@pg-queue/queue';
import type { Redactor } from '../redaction/redactor.js';
import type { Input } from './reads.js';
import { type Filters, refusal, SELECTION_RULES } from './selection.js';
import type { DashboardSources } from './sources.js';

type Verb = 'retry' | 'cancel' | 'delete';

/** What the page can do, and what each resolves to. */
export type Outcomes = { runSchedule: Enqueued } & Record<`${Verb}Many`, BulkReport> &
  Record<
    | Verb
    | 'retryWith'
    | 'send'
    | 'unsubscribe'
    | 'removeOnJobDead'
    | 'pauseSchedule'
    | 'resumeSchedule',
    boolean
  > &
  Record<'pause' | 'resume' | 'setLimits' | 'resetLimit', void>;

export type WriteName = keyof Outcomes;

type Writes = { [Name in WriteName]: (input: Input, bulk: BulkOptions) => Promise<Outcomes[Name]> };

const selectionShape = shape(SELECTION_RULES, ['state']);

/** An action on one job carries the stamp that its viewer saw. */
const stampIn = ({ stamp }: Input): string => text(20)(stamp, 'stamp');

const conflict = (message: string): PgQueueError => new PgQueueError('INVALID_STATE', message);

export function createWrites(
  sources: DashboardSources,
  redactor: Redactor,
  filters: Filters,
): Writes {
  const { admin, selections } = sources;
  const one = (verb: Verb) => async (input: Input) =>
    admin[verb](input.id as string, { stamp: stampIn(input) });
  const many = (verb: Verb) => async (input: Input, bulk: BulkOptions) => {
    if ('stamps' in input) return selections.changeChosen(verb, input.stamps);
    const selection = selectionShape(input, 'selection');
    if (!selection.queue && !selection.tag) throw refusal('Choose a queue or a tag.');
    if (verb === 'retry' && selection.state !== 'dead') {
      throw refusal('Only dead jobs can be retried all at once.');
    }
    return selections.change(verb, await filters.toActOn(selection), bulk);
  };
  /** `seen` is what the page showed as the limits in force, for the queue or the group. */
  const assertLimits = async ({ queue, group, seen }: Input): Promise<void> => {
    const { declared, overrides, groups } = await admin.getPolicy(queue as string);
    const own = groups.find((one) => one.group === group)?.overrides;
    if (isDeepStrictEqual(seen, { ...declared, ...overrides, ...own })) return;
    throw conflict(
      'The limits in force are not those that were shown. Nothing was changed: look at them again.',
    );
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
      return selections.retryWith(input.id as string, stampIn(input), payloadIn(input.json));
    },
    async send({ id, name, step, json }) {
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
    pause: ({ queue, ...options }) => admin.pause(queue as string, options),
    resume: ({ queue, ...options }) => admin.resume(queue as string, options),
    async setLimits(input) {
      const { queue, limits, seen, ...options } = input;
      await assertLimits(input);
      return admin.setLimits(queue as string, limits as LimitOverrides, options);
    },
    pauseSchedule: ({ name }) => sources.schedules.pause(name as string),
    resumeSchedule: ({ name }) => sources.schedules.resume(name as string),
    runSchedule: ({ name }) => sources.schedules.runNow(name as string),
    async resetLimit({ seen, ...input }) {
      await assertLimits({ seen, ...input });
      return sources.resetLimit(input);
    },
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
