import { encodeJson, invalidOption, unchecked } from '@pg-queue/common';
import { checkSchemas } from '../../../enqueue/job-drafter.js';
import {
  JOB_RULES,
  type JobOptions,
  type StoredOptions,
  storedOptions,
} from '../../../model/enqueue-options.js';
import type { JobRef } from '../../../model/job-ref.js';
import { queueOf, schemaOf } from '../../../model/queue-definition.js';

/** What `update` changes. Whatever is left out stays. */
export interface JobChanges extends Pick<JobOptions, 'delay' | 'runAt' | 'priority'> {
  payload?: unknown;
}

/** As update_job takes them. */
export interface CheckedChanges {
  payload: string | null;
  changes: StoredOptions;
}

const { delay, runAt, priority } = JOB_RULES;
const RULES = { delay, runAt, priority, payload: unchecked };

/** A payload is held to a schema if the job is named by its queue's definition. */
export async function checkChanges(
  job: JobRef,
  given: JobChanges,
  maxBytes: number,
): Promise<CheckedChanges> {
  const changes = storedOptions(given, RULES as unknown as typeof JOB_RULES, 'update');
  if (given.payload === undefined) {
    if (changes) return { payload: null, changes };
    throw invalidOption('The changes of update', 'a payload, delay, runAt or priority', undefined);
  }
  const json = encodeJson(given.payload, { subject: 'The payload of update', maxBytes });
  if (typeof job !== 'string') {
    await checkSchemas([
      { json, queue: queueOf(job.queue), schema: schemaOf(job.queue), options: undefined },
    ]);
  }
  return { payload: json, changes: changes ?? {} };
}

/** The numbers in typed JSON that JavaScript would read with other digits. */
export function roundedNumbers(json: string): string[] {
  const digitsOf = (number: string): string =>
    number.replace(/e.*|[-.]/gi, '').replace(/^0+|0+$/g, '');
  const numbers =
    json
      .replace(/\\./g, '')
      .replace(/"[^"]*"/g, '')
      .match(/-?\d[\d.e+-]*/gi) ?? [];
  return numbers.filter((number) => digitsOf(number) !== digitsOf(String(Number(number))));
}
