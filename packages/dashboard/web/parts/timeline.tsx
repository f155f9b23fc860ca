import type { ComponentChildren, JSX } from 'preact';
import type { Job } from '../data/api.js';
import { dateTime, relative } from '../data/format.js';
import { Json } from './json.js';

interface Moment {
  at: string | null;
  tone: string;
  title: string;
  detail?: ComponentChildren;
}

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
  const moments: Moment[] = [
    { at: job.createdAt, tone: 'ready', title: 'Enqueued' },
    { at: job.startedAt, tone: 'running', title: 'Latest attempt started' },
    ...job.steps.map(({ name, result, savedAt, wakeAt }) => ({
      at: savedAt,
      tone: wakeAt ? 'scheduled' : 'completed',
      title: wakeAt ? `Sleep “${name}” until ${dateTime(new Date(wakeAt))}` : `Step “${name}”`,
      detail: result !== null && <Json value={result} />,
    })),
    ...job.errors.map((error, index) => ({
      at: error.at,
      tone: 'dead',
      title: `Attempt ${error.attempt} failed${roundOf(job.errors, index)}`,
      detail: <Failure error={error} />,
    })),
    ...job.stepFailures.map(({ step, attempts, at, error }) => ({
      at,
      tone: 'dead',
      title: `Step “${step}” failed on its attempt ${attempts}`,
      detail: <Failure error={error} />,
    })),
    { at: isWaiting ? job.runAt : null, tone: 'scheduled', title: 'Due' },
  ];
  return [
    ...moments.sort((a, b) => (a.at ?? '').localeCompare(b.at ?? '')),
    { at: job.endedAt, tone: job.state, title: endings[job.state] ?? 'Cancelled' },
  ].filter(({ at }) => at !== null);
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
