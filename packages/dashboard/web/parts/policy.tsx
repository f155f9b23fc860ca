import type { JSX } from 'preact';
import type { Reply } from '../data/api.js';
import { Card, Facts, Table } from './layout.js';
import { describeLimit, LIMIT_LABELS, LIMIT_NAMES, LimitButtons } from './limits.js';
import { PauseButton } from './pause.js';
import { Pill, Time } from './values.js';

type Policy = Reply<'policy'>;

/** A queue's limits, and the groups that are paused or have their own. */
export function PolicyCards({ queue, policy }: { queue: string; policy: Policy }): JSX.Element {
  const { declared, overrides, groups } = policy;
  const limits = LIMIT_NAMES.map((name) => [
    LIMIT_LABELS[name],
    name in overrides ? (
      <>
        {describeLimit(overrides[name])}{' '}
        <span class="muted">(handler: {describeLimit(declared[name])})</span>
      </>
    ) : (
      describeLimit(declared[name])
    ),
  ]);
  const buttons = <LimitButtons queue={queue} overrides={overrides} />;
  return (
    <>
      <Card title="Limits" aside={<div class="actions">{buttons}</div>}>
        <Facts of={Object.fromEntries(limits)} />
      </Card>
      {groups.length > 0 && (
        <Card title="Groups with their own rules">
          <Table columns={['Group', 'Status', 'Resumes', 'Jobs at once', 'Starts', '']}>
            {groups.map(({ group, paused, pausedUntil, overrides: own }) => (
              <tr key={group}>
                <td class="name">{group}</td>
                <td>
                  {paused ? <Pill tone="warning">paused</Pill> : <Pill tone="good">active</Pill>}
                </td>
                <td>
                  <Time at={pausedUntil} />
                </td>
                {[own.groupConcurrency, own.groupRateLimit].map((limit) => (
                  <td>{limit === undefined ? 'as the queue' : describeLimit(limit)}</td>
                ))}
                <td>
                  <div class="actions">
                    <LimitButtons queue={queue} group={group} overrides={own} />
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
