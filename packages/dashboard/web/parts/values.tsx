import type { ComponentChildren, JSX } from 'preact';
import { isStopping, type Job } from '../data/api.js';
import { dateTime, relative } from '../data/format.js';
import { link } from '../data/route.js';

/** A tone is a job's state or `good`, `warning` or `critical`; the stylesheet gives each a colour. */
export function Pill({ tone, children }: { tone: string; children?: string }): JSX.Element {
  return (
    <span class="pill" data-tone={tone}>
      {children ?? tone}
    </span>
  );
}

export function Time({ at }: { at: string | number | null }): ComponentChildren {
  if (at === null) return <span class="faint">–</span>;
  const time = new Date(at);
  return (
    <time dateTime={time.toISOString()} title={dateTime(time)}>
      {relative(time)}
    </time>
  );
}

export function QueueLink({ queue }: { queue: string }): JSX.Element {
  return (
    <a class="name" title={queue} href={link('queue', { queue })}>
      {queue}
    </a>
  );
}

export function JobLink({ id }: { id: string }): JSX.Element {
  return (
    <a class="id" href={link('job', { id })}>
      #{id}
    </a>
  );
}

export function JobState({ job }: { job: Pick<Job, 'state' | 'endedAt'> }): JSX.Element {
  return isStopping(job) ? (
    <Pill tone="warning">cancelled, still running</Pill>
  ) : (
    <Pill tone={job.state} />
  );
}

/** A second line in a cell, cut to fit, and whole in its tooltip. */
export function Clipped({
  text,
  tone = 'muted',
}: {
  text: string | null;
  tone?: string;
}): ComponentChildren {
  return (
    text && (
      <small class={`${tone} clip`} title={text}>
        {text}
      </small>
    )
  );
}
