import type { ComponentChildren, JSX } from 'preact';
import type { QueueStats } from '../data/api.js';
import { duration, jobCount, plural } from '../data/format.js';
import { link } from '../data/route.js';
import { Pill } from './values.js';

export const COUNTED = ['ready', 'running', 'scheduled', 'blocked', 'dead'] as const;

export function jobsLink(state: string, queue?: string): string {
  return state === 'dead' ? link('dead', { queue }) : link('jobs', { queue, state });
}

/** The totals of `queues`, each linked to its jobs. */
export function QueueTiles(props: { queues: QueueStats[]; queue?: string }): JSX.Element {
  const { queues, queue } = props;
  const tile = (label: string, tone: string, value: string, href?: string): JSX.Element => (
    <a class="tile" data-tone={tone} href={href}>
      <span>{label}</span>
      <strong>{value}</strong>
    </a>
  );
  return (
    <div class="tiles">
      {COUNTED.map((state) => tile(state, state, jobCount(queues, state), jobsLink(state, queue)))}
      {tile('lag', 'warning', duration(Math.max(0, ...queues.map(({ lagMs }) => lagMs))))}
    </div>
  );
}

const BEHIND_MS = 10_000;
const FAR_BEHIND_MS = 600_000;

export function Lag({ ms }: { ms: number }): JSX.Element {
  if (ms < BEHIND_MS) return <span class="muted">{ms > 0 ? duration(ms) : '–'}</span>;
  return <Pill tone={ms < FAR_BEHIND_MS ? 'warning' : 'critical'}>{duration(ms)}</Pill>;
}

export function QueueStatus({ stats }: { stats: QueueStats }): JSX.Element {
  if (stats.paused) return <Pill tone="warning">paused</Pill>;
  if (!stats.served)
    return <Pill tone={stats.ready > 0 ? 'critical' : 'cancelled'}>no worker</Pill>;
  if (stats.held > 0) return <Pill tone="critical">jobs held</Pill>;
  if (stats.whyBehind) return <Pill tone="warning">behind</Pill>;
  return <Pill tone="good">active</Pill>;
}

export function orphansOf({ orphaned }: QueueStats): string | false {
  return (
    orphaned > 0 &&
    `${plural(orphaned, 'running job')} lost ${orphaned === 1 ? 'its' : 'their'} process`
  );
}

export const heldOf = ({ held }: QueueStats): string | false =>
  held > 0 && `the code does not fit the stored steps of ${plural(held, 'job')}`;

/** The line below a `QueueStatus`, with what that does not say. */
export function StatusNote({ stats }: { stats: QueueStats }): ComponentChildren {
  const note =
    orphansOf(stats) || heldOf(stats) || (stats.served && !stats.paused && stats.whyBehind);
  return (
    note && (
      <small class="reason muted" title={note}>
        {note}
      </small>
    )
  );
}

export function QueueSelect(props: {
  queues: QueueStats[];
  value: string | undefined;
  onChange(queue: string): void;
}): JSX.Element {
  const names = new Set([...props.queues.map((stats) => stats.queue), props.value ?? '']);
  names.delete('');
  return (
    <select
      aria-label="Queue"
      value={props.value ?? ''}
      onChange={(event) => props.onChange(event.currentTarget.value)}
    >
      <option value="">All queues</option>
      {[...names].map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </select>
  );
}
