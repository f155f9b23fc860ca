import type { ComponentChildren } from 'preact';
import type { QueueStats, Reply } from '../data/api.js';
import { compact, count } from '../data/format.js';
import { link } from '../data/route.js';
import { Card, Table } from './layout.js';
import { describeLimit } from './limits.js';
import { PauseButton } from './pause.js';
import { isBehind, Lag } from './queue-summary.js';

interface Props {
  stats: QueueStats;
  policy: Reply<'policy'>;
  busiest: Reply<'groups'>;
}

const isPaused = ({ groups }: Props['policy'], name: string): boolean =>
  groups.some(({ group, paused }) => group === name && paused);

/** In one line, why a queue's ready jobs are not starting. */
export function whyBehind({ stats, policy, busiest }: Props): string | undefined {
  if (stats.ready === 0) return undefined;
  if (stats.paused) return 'Its jobs wait because the queue is paused.';
  if (!stats.served) return 'Its jobs wait because no live process has a handler for it.';
  const held = busiest.groups.filter(({ group }) => isPaused(policy, group));
  const oldest = busiest.groups.toSorted((a, b) => b.lagMs - a.lagMs)[0];
  if (oldest && held.includes(oldest)) {
    return `Jobs wait in paused groups: ${held.map(({ group }) => group).join(', ')}.`;
  }
  if (!isBehind(stats)) return undefined;
  const limits = { ...policy.declared, ...policy.overrides };
  const { globalConcurrency, rateLimit, groupConcurrency, groupRateLimit } = limits;
  if (globalConcurrency && stats.running >= globalConcurrency) {
    return `It is at its limit of ${count(globalConcurrency)} at once.`;
  }
  if (rateLimit) return `It may be held by its limit on starts: ${describeLimit(rateLimit)}.`;
  if (oldest && (groupConcurrency || groupRateLimit || policy.groups.length > 0)) {
    return 'It may be held by the rules for its groups.';
  }
  return 'No pause or limit of the cluster holds it: its workers are too few or too slow.';
}

export function BusiestGroups({ stats: { queue }, policy, busiest }: Props): ComponentChildren {
  if (busiest.groups.length === 0) return null;
  const note = busiest.isSampled && <span class="muted">estimated from a sample</span>;
  return (
    <Card title="Busiest and most delayed groups" aside={note}>
      <Table columns={['Group', '#Ready', '#Lag', '']}>
        {busiest.groups.map(({ group, ready, lagMs }) => (
          <tr key={group}>
            <td>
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
