import { messageOf, shape } from '@pg-queue/common';
import type { BulkOptions, BulkReport, Enqueued, LimitOverrides } from '@pg-queue/queue';
import type { Redactor } from '../redaction/redactor.js';
import type { Input } from './reads.js';
import { filterToActOn, refusal, SELECTION_RULES } from './selection.js';
import type { DashboardSources } from './sources.js';

type Verb = 'retry' | 'cancel' | 'delete';

/** What the page can do, and what each resolves to. */
export type Outcomes = { runSchedule: Enqueued } & Record<`${Verb}Many`, BulkReport> &
  Record<Verb | 'setPayload' | 'send' | 'pauseSchedule' | 'resumeSchedule', boolean> &
  Record<'pause' | 'resume' | 'setLimits' | 'resetLimit', void>;

export type WriteName = keyof Outcomes;

type Writes = { [Name in WriteName]: (input: Input, bulk: BulkOptions) => Promise<Outcomes[Name]> };

const selectionShape = shape(SELECTION_RULES, ['state']);

export function createWrites(sources: DashboardSources, redactor: Redactor): Writes {
  const { admin, selections } = sources;
  const many = (verb: Verb) => async (input: Input, bulk: BulkOptions) => {
    if ('ids' in input) return selections.changeChosen(verb, input.ids, input.states);
    const selection = selectionShape(input, 'selection');
    if (!selection.queue && !selection.tag) throw refusal('Choose a queue or a tag.');
    if (verb === 'retry' && selection.state !== 'dead') {
      throw refusal('Only dead jobs can be retried all at once.');
    }
    return selections.change(verb, await filterToActOn(admin, redactor, selection), bulk);
  };

  return {
    retry: ({ id }) => admin.retry(id as string),
    cancel: ({ id }) => admin.cancel(id as string),
    delete: ({ id }) => admin.delete(id as string),
    retryMany: many('retry'),
    cancelMany: many('cancel'),
    deleteMany: many('delete'),
    async setPayload({ id, json }) {
      // The page has only the redacted payload, which would replace the real one.
      if (redactor.isActive) throw refusal('With redaction on, a payload cannot be edited.');
      return admin.update(id as string, { payload: payloadIn(json) });
    },
    send: ({ id, name, json }) =>
      sources.messages.sendTo(id as string, name as string, payloadIn(json)),
    pause: ({ queue, ...options }) => admin.pause(queue as string, options),
    resume: ({ queue, ...options }) => admin.resume(queue as string, options),
    setLimits: ({ queue, limits, ...options }) =>
      admin.setLimits(queue as string, limits as LimitOverrides, options),
    pauseSchedule: ({ name }) => sources.schedules.pause(name as string),
    resumeSchedule: ({ name }) => sources.schedules.resume(name as string),
    runSchedule: ({ name }) => sources.schedules.runNow(name as string),
    resetLimit: (input) => sources.resetLimit(input),
  };
}

function payloadIn(json: unknown): unknown {
  if (typeof json !== 'string')
    throw refusal('The payload is empty. Type JSON, such as {} or null.');
  try {
    return JSON.parse(json, (_, value: unknown) => {
      if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
      throw new Error('A number in it is too large to keep its digits. Put it in quotes.');
    });
  } catch (error) {
    throw refusal(`The payload cannot be read as JSON. ${messageOf(error)}`);
  }
}
