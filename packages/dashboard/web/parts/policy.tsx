import type { JSX } from 'preact';
import type { Reply } from '../data/api.js';
import { Card, Facts, Table } from './layout.js';
import { ChangeLimits, Limit, LIMIT_LABELS, LIMIT_NAMES } from './limits.js';
import { PauseButton } from './pause.js';
import { Pill, Time } from './values.js';

type Policy = Reply<'policy'>;

/** A queue's limits, and the groups that are paused or have their own. */
export function PolicyCards({ queue, policy }: { queue: string; policy: Policy }): JSX.Element {
  const { declared, overrides, groups } = policy;
  const current = { ...declared, ...overrides };
  const limits = LIMIT_NAMES.map((name) => [
    LIMIT_LABELS[name],
    <Limit scope={{ queue }} name={name} own={overrides} inherited={declared} />,
  ]);
  return (
    <>
      <Card title="Limits" aside={<ChangeLimits queue={queue} current={current} />}>
        <Facts of={Object.fromEntries(limits)} />
      </Card>
      {groups.length > 0 && (
        <Card title="Groups with their own rules">
          <Table columns={['Group', 'Status', 'Resumes', 'Jobs at once', 'Starts', '']}>
            {groups.map(({ group, paused, pausedUntil, overrides: own }) => (
              <tr key={group}>
                <td class="wide">
                  <span class="name" title={group}>
                    {group}
                  </span>
                </td>
                <td>
                  {paused ? <Pill tone="warning">paused</Pill> : <Pill tone="good">active</Pill>}
                </td>
                <td>
                  <Time at={pausedUntil} />
                </td>
                {(['groupConcurrency', 'groupRateLimit'] as const).map((name) => (
                  <td>
                    <Limit scope={{ queue, group }} name={name} own={own} inherited={current} />
                  </td>
                ))}
                <td>
                  <div class="actions">
                    <ChangeLimits queue={queue} group={group} current={{ ...current, ...own }} />
                    <PauseButton queue={queue} group={group} paused={paused} />
                  </div>
                </td>
              </tr>
            ))}
          </Table>
        </Card>
      )}
    </>
  );
}
