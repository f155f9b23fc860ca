import type { ComponentChildren, JSX } from 'preact';
import { useMemo } from 'preact/hooks';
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

export function Tile(props: {
  label: string;
  value: string;
  tone: string;
  href?: string;
}): JSX.Element {
  return (
    <a class="tile" data-tone={props.tone} href={props.href}>
      <span>{props.label}</span>
      <strong>{props.value}</strong>
    </a>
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
    <a class="name" href={link('queue', { queue })}>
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
