import type { JobPage, JobRecord, ListOptions } from '@pg-queue/queue';
import type { Redactor } from '../redaction/redactor.js';
import type { DashboardSources } from './sources.js';

/** A job as one row of a list. */
export type JobRow = Omit<JobRecord, 'payload' | 'result' | 'progress' | 'meta' | 'errors'> & {
  /** The start of the payload's JSON, and of the last error's message. */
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
  options: ListOptions,
): Promise<JobRows> {
  if (options.text && redactor.isActive) return searchRedacted(sources, redactor, options);
  const { jobs, cursor } = await redactedPage(sources, redactor, { ...options, limit: PAGE });
  return { jobs: jobs.map(rowOf), cursor };
}

/**
 * Searches what the viewer may see. The text never reaches the database: even if its matches were
 * dropped here, the cursor and the time taken would tell that a hidden value had matched.
 */
async function searchRedacted(
  sources: DashboardSources,
  redactor: Redactor,
  { text = '', cursor = null, ...filter }: ListOptions,
): Promise<JobRows> {
  const wanted = text.toLowerCase();
  const deadline = performance.now() + SEARCH_MS;
  const jobs: JobRow[] = [];
  do {
    const page = await redactedPage(sources, redactor, { ...filter, cursor, limit: 2 * PAGE });
    for (const job of page.jobs) {
      const shown = [JSON.stringify([job.payload, job.meta]), job.errors.at(-1)?.message].join(
        '\n',
      );
      if (job.id === wanted || shown.toLowerCase().includes(wanted)) jobs.push(rowOf(job));
    }
    cursor = page.cursor;
  } while (cursor !== null && jobs.length < PAGE && performance.now() < deadline);
  return { jobs, cursor };
}

async function redactedPage(
  { admin, insights }: DashboardSources,
  redactor: Redactor,
  options: ListOptions,
): Promise<JobPage> {
  const { jobs, cursor } = await admin.listJobs(options);
  // A list shows no steps, but its errors may quote what is hidden in one.
  const failed = redactor.hidesKeys ? jobs.filter((job) => job.errors.length > 0) : [];
  const steps = failed.length > 0 ? await insights.stepResults(failed.map((job) => job.id)) : {};
  return { jobs: jobs.map((job) => redactor.job(job, steps[job.id])), cursor };
}

function rowOf({ payload, result, progress, meta, errors, ...job }: JobRecord): JobRow {
  const error = errors.at(-1)?.message.slice(0, PREVIEW_CHARACTERS) ?? null;
  return { ...job, preview: preview(payload), error };
}
