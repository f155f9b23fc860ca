import type { ComponentChildren, JSX } from 'preact';
import type { Job } from '../data/api.js';
import { dateTime, plural, relative } from '../data/format.js';
import { Json } from './values.js';

interface Moment {
  at: string | null;
  tone: string;
  title: string;
  detail?: ComponentChildren;
}

/** How many errors of a job are kept. */
const MOST_ERRORS = 20;

/** All that has happened to a job, and when it is due next. */
export function Timeline({ job }: { job: Job }): JSX.Element {
  return (
    <ol class="timeline">
      {momentsOf(job).map(({ at, tone, title, detail }) => (
        <li key={`${at} ${title}`} data-tone={tone}>
          <div>
            <strong>{title}</strong>
            <time class="muted" dateTime={at!}>
              {dateTime(new Date(at!))} · {relative(new Date(at!))}
            </time>
          </div>
          {detail}
        </li>
      ))}
    </ol>
  );
}

function momentsOf(job: Job): Moment[] {
  const isWaiting = job.state === 'scheduled' || job.state === 'ready';
  const endings: Record<string, string> = { completed: 'Completed', dead: 'Died' };
  const others: Moment[] = [
    { at: job.startedAt, tone: 'running', title: 'Latest attempt started' },
    ...job.errors.map((error, index) => ({
      at: error.at,
      tone: 'dead',
      title: `Attempt ${error.attempt} failed${roundOf(job.errors, index)}`,
      detail: (
        <>
          <Failure error={error} />
          {index === 0 && job.errors.length >= MOST_ERRORS && (
            <p class="muted">Only this first error and the last {MOST_ERRORS - 1} are kept.</p>
          )}
        </>
      ),
    })),
    { at: isWaiting ? job.runAt : null, tone: 'scheduled', title: 'Due' },
    { at: job.endedAt ? null : job.deadline, tone: 'warning', title: 'Deadline' },
  ]
    .filter(({ at }) => at !== null)
    .sort((a, b) => a.at!.localeCompare(b.at!));

  // The history keeps the order in which the handler was told, whatever its times say.
  const results = new Map(job.steps.map(({ name, result }) => [name, result]));
  const moments: Moment[] = [{ at: job.createdAt, tone: 'ready', title: 'Enqueued' }];
  for (const entry of job.history) {
    while (others[0] && others[0].at! < entry.at) moments.push(others.shift()!);
    moments.push(momentOf(entry, results.get(entry.name) ?? null));
  }
  const end = { at: job.endedAt, tone: job.state, title: endings[job.state] ?? 'Cancelled' };
  return [...moments, ...others, ...(end.at ? [end] : [])];
}

function momentOf(entry: Job['history'][number], result: unknown): Moment {
  const { name, kind, state, at, message, failures, error } = entry;
  const tries =
    failures > 0
      ? `${state === 'done' ? ', after' : ':'} ${plural(failures, 'failed attempt')}`
      : '';
  const title = {
    step: `Step “${name}”${state === 'done' ? '' : ' failed'}${tries}`,
    sleep: `Sleep “${name}” ended`,
    receive: message
      ? `Received “${message}”${message === name ? '' : ` at “${name}”`}`
      : `The wait “${name}” timed out`,
    children: `Children “${name}” ended`,
  }[kind];
  const detail = (
    <>
      {result !== null && <Json value={result} />}
      {error && <Failure error={error} />}
    </>
  );
  return {
    at,
    title,
    detail,
    tone: state === 'failed' ? 'dead' : kind === 'step' ? 'completed' : 'scheduled',
  };
}

/** A retry by hand, or the end of a wait, starts the count of attempts again. */
function roundOf(errors: Job['errors'], index: number): string {
  const restarts = errors
    .slice(1, index + 1)
    .filter((error, before) => error.attempt <= errors[before]!.attempt).length;
  return restarts > 0 ? `, in round ${restarts + 1}` : '';
}

function Failure({ error }: { error: Job['stepFailures'][number]['error'] }): JSX.Element {
  return (
    <div class="failure">
      <p>
        <b>{[error.name, error.code].filter(Boolean).join(' · ')}:</b> {error.message}
      </p>
      {error.cause && <p>Caused by {error.cause}</p>}
      {error.stack && (
        <details>
          <summary>Stack</summary>
          <pre tabIndex={0}>{error.stack}</pre>
        </details>
      )}
    </div>
  );
}
