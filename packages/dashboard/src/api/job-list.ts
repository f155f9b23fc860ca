import { PgQueueError } from '@pg-queue/common';
import {
  isEncoded,
  type JobDetails,
  type JobPage,
  type JobRecord,
  type JobSelection,
} from '@pg-queue/queue';
import type { Redactor } from '../redaction/redactor.js';
import type { DashboardSources } from './sources.js';

/** A job as one row of a list. */
export type JobRow = Omit<JobRecord, 'payload' | 'result' | 'progress' | 'meta' | 'errors'> & {
  /** The start of the payload's JSON, and of the last error. */
  preview: string;
  error: string | null;
};

export interface JobRows {
  jobs: JobRow[];
  cursor: string | null;
}

const PAGE = 50;
const PREVIEW_CHARACTERS = 200;
const SEARCH_MS = 80;

export function preview(value: unknown): string {
  return (JSON.stringify(value) ?? '').slice(0, PREVIEW_CHARACTERS);
}

/** One page of jobs, redacted and cut down to what a list shows. */
export async function listJobs(
  sources: DashboardSources,
  redactor: Redactor,
  selection: JobSelection,
  from: unknown,
): Promise<JobRows> {
  if (selection.anyText && (redactor.isActive || sources.hasCodec))
    return searchRedacted(sources, redactor, selection, from);
  const { jobs, cursor } = await redactedPage(sources, redactor, selection, from, PAGE);
  return { jobs: jobs.map(rowOf), cursor };
}

/**
 * Searches what the viewer may see. The text never reaches the database: even if its matches were
 * dropped here, the cursor and the time taken would tell that a hidden value had matched.
 */
async function searchRedacted(
  sources: DashboardSources,
  redactor: Redactor,
  { anyText = [], ...filter }: JobSelection,
  from: unknown,
): Promise<JobRows> {
  const wanted = anyText.map((text) => text.toLowerCase());
  let cursor = from as string | null;
  const deadline = performance.now() + SEARCH_MS;
  const jobs: JobRow[] = [];
  do {
    const page = await redactedPage(sources, redactor, filter, cursor, 2 * PAGE);
    for (const job of page.jobs) {
      const messages = job.errors.flatMap(({ message, code, cause }) => [message, code, cause]);
      if (isEncoded(job.payload) || messages.some(isEncoded)) {
        const message = `Job ${job.id} is encoded, so its text and errors cannot be searched here.`;
        throw new PgQueueError('INVALID_OPTION', message);
      }
      const shown = [JSON.stringify([job.payload, job.meta]), ...messages].join('\n').toLowerCase();
      if (wanted.some((text) => job.id === text || shown.includes(text))) jobs.push(rowOf(job));
    }
    cursor = page.cursor;
  } while (cursor !== null && jobs.length < PAGE && performance.now() < deadline);
  return { jobs, cursor };
}

async function redactedPage(
  { selections, insights }: DashboardSources,
  redactor: Redactor,
  selection: JobSelection,
  from: unknown,
  limit: number,
): Promise<JobPage> {
  const { jobs, cursor } = await selections.list(selection, from, limit);
  // A list shows no steps, but its errors may quote what is hidden in one.
  const failed = redactor.hidesKeys ? jobs.filter((job) => job.errors.length > 0) : [];
  const steps = failed.length > 0 ? await insights.stepResults(failed.map(ownerOfSteps)) : {};
  return { jobs: jobs.map((job) => redactor.job(job, steps[ownerOfSteps(job)])), cursor };
}

/** One job with all its details, redacted. */
export async function redactedJob(
  { admin, insights }: DashboardSources,
  redactor: Redactor,
  id: string,
): Promise<JobDetails | null> {
  const job = await admin.getJob(id);
  if (!job) return null;
  const owner = ownerOfSteps(job);
  const steps = redactor.hidesKeys && owner !== job.id ? await insights.stepResults([owner]) : {};
  return redactor.job(job, steps[owner]);
}

/** A compensation runs on the steps of the job that it undoes, so its errors may quote those. */
function ownerOfSteps({ id, compensatesId }: JobRecord): string {
  return compensatesId ?? id;
}

function rowOf({ payload, result, progress, meta, errors, ...job }: JobRecord): JobRow {
  const { message, cause } = errors.at(-1) ?? {};
  const error = [message, cause].filter(Boolean).join(' · ').slice(0, PREVIEW_CHARACTERS) || null;
  return { ...job, preview: preview(payload), error };
}
