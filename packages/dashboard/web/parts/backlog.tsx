import type { ComponentChildren } from 'preact';
import type { Reply } from '../data/api.js';
import { compact, count, sum } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Card, Table } from './layout.js';
import { PauseButton } from './pause.js';
import { Lag } from './queue-summary.js';

interface Props {
  queue: string;
  policy: Reply<'policy'>;
  busiest: Reply<'groups'>;
}

const isPaused = ({ groups }: Props['policy'], name: string): boolean =>
  groups.some(({ group, paused }) => group === name && paused);

export function BusiestGroups({ queue, policy, busiest }: Props): ComponentChildren {
  if (busiest.groups.length === 0) return null;
  const note = busiest.isSampled && (
    <span class="muted">
      {busiest.hasEveryLag
        ? 'counts are estimated'
        : 'from a sample: another group may have waited longer'}
    </span>
  );
  return (
    <Card title="Busiest and most delayed groups" aside={note}>
      <Table columns={['Group', '#Ready', '#Lag', '']}>
        {busiest.groups.map(({ group, ready, lagMs }) => (
          <tr key={group}>
            <td class="wide">
              <a class="name" title={group} href={link('jobs', { queue, group, state: 'ready' })}>
                {group}
              </a>
            </td>
            <td class="number">{busiest.isSampled ? `~${compact(ready)}` : count(ready)}</td>
            <td class="number">
              <Lag ms={lagMs} />
            </td>
            <td class="number">
              <PauseButton queue={queue} group={group} paused={isPaused(policy, group)} />
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

export function Kinds({ queue }: { queue: string }): ComponentChildren {
  const { owners = [], cursor } = useRead('kinds', { queue }, 10_000).data ?? {};
  const kinds = [...new Set(owners.flatMap(({ kind }) => kind ?? []))].sort();
  const note = cursor && (
    <span class="muted">of the first {count(sum(owners, (one) => one.count))}</span>
  );
  return (
    kinds.length > 0 && (
      <Card title="Unfinished jobs by kind" aside={note}>
        <div class="chips card-note">
          {kinds.map((kind) => (
            <a key={kind} href={link('jobs', { queue, kind, state: 'unfinished' })}>
              {kind} <b>{count(sum(owners, (one) => (one.kind === kind ? one.count : 0)))}</b>
            </a>
          ))}
        </div>
      </Card>
    )
  );
}
