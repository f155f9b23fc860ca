import type { ComponentChildren, JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Destination } from '../../src/api/reads.js';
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
export function Clipped(props: { text: string | null; tone?: string }): ComponentChildren {
  const { text, tone = 'muted' } = props;
  return (
    text && (
      <small class={`${tone} clip`} title={text}>
        {text}
      </small>
    )
  );
}

export function Name({ text }: { text: string }): JSX.Element {
  return (
    <span class="name" title={text}>
      {text}
    </span>
  );
}

/** The cell that says where a job goes. */
export function QueueCell({ queue, kind = null, group = null }: Destination): JSX.Element {
  return (
    <td>
      <QueueLink queue={queue} />
      <Clipped text={kind && `kind ${kind}`} />
      <Clipped text={group} />
    </td>
  );
}

const TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.e+-]*|true|false|null)/;
/** Colouring more than this would make too many elements. */
const COLOURED_CHARACTERS = 50_000;

export function Json({ value }: { value: unknown }): JSX.Element {
  const text = JSON.stringify(value, null, 2);
  const tokens = useMemo(() => (text.length > COLOURED_CHARACTERS ? text : coloured(text)), [text]);
  return (
    <pre class="json" tabIndex={0}>
      {tokens}
    </pre>
  );
}

function coloured(json: string): ComponentChildren {
  return json.split(TOKEN).map((token, index) => {
    if (index % 2 === 0) return token;
    const kind = token.endsWith(':') ? 'key' : token.startsWith('"') ? 'string' : 'literal';
    return <span class={kind}>{token}</span>;
  });
}
