import type { ComponentChildren, JSX } from 'preact';
import { type Reply, write } from '../data/api.js';
import { count, duration } from '../data/format.js';
import { act, Action, Dialog, openDialog } from './actions.js';
import { Card, Facts, Table } from './layout.js';
import { Pill, Time } from './values.js';

type Policy = Reply<'policy'>;
type Limits = Policy['overrides'];
type Scope = { queue: string; group?: string };

const LABELS = {
  globalConcurrency: 'Jobs at once',
  rateLimit: 'Starts',
  groupConcurrency: 'Jobs at once, per group',
  groupRateLimit: 'Starts, per group',
};
const NAMES = Object.keys(LABELS) as (keyof Limits)[];

function describe(limit: Limits[keyof Limits]): string {
  if (limit == null) return 'no limit';
  if (typeof limit === 'number') return count(limit);
  return `${count(limit.max)} per ${duration(Number(limit.per))}`;
}

export function PauseButton({ paused, ...scope }: Scope & { paused: boolean }): ComponentChildren {
  return paused ? (
    <Action kind="primary" onClick={() => act('resume', scope, `Resumed ${nameOf(scope)}.`)}>
      Resume
    </Action>
  ) : (
    <Action onClick={() => openDialog(<PauseDialog {...scope} />)}>Pause</Action>
  );
}

const nameOf = ({ queue, group }: Scope): string => (group ? `${group} in ${queue}` : queue);

function GroupField({ group }: { group?: string }): JSX.Element {
  return (
    <label>
      Group <input name="group" defaultValue={group} placeholder="the whole queue" />
    </label>
  );
}

function PauseDialog({ queue, group }: Scope): JSX.Element {
  const onConfirm = async (fields: Record<string, string>): Promise<string> => {
    const scope = { queue, group: fields.group || undefined };
    await write('pause', { ...scope, for: fields.for || undefined });
    return `Paused ${nameOf(scope)}.`;
  };
  return (
    <Dialog title={`Pause ${queue}`} confirm="Pause" onConfirm={onConfirm}>
      <p class="muted">No process takes another job. Running jobs go on.</p>
      <label>
        For
        <select name="for">
          <option value="">until resumed</option>
          {['5 minutes', '30 minutes', '1 hour', '6 hours', '1 day'].map((span) => (
            <option>{span}</option>
          ))}
        </select>
      </label>
      <GroupField group={group} />
    </Dialog>
  );
}

/** Reads "20", "100/1m" or "none". The server checks the values and names a wrong one. */
function parseLimit(text: string): unknown {
  if (text.toLowerCase() === 'none') return null;
  const [max = '', per] = text.split('/').map((part) => part.trim());
  // The server would read "100/60" as 100 in 60 milliseconds.
  if (per && Number(per) > 0)
    throw new Error(`The time in “${text}” needs a unit, such as ${max}/${per}s.`);
  // As a number NaN would be sent as null, which lifts the limit.
  const amount = /^\d{1,15}$/.test(max) ? Number(max) : max;
  return per === undefined ? amount : { max: amount, per: /^[a-z]/i.test(per) ? `1${per}` : per };
}

function LimitsDialog({ queue, group }: Scope): JSX.Element {
  const onConfirm = async (fields: Record<string, string>): Promise<string> => {
    const given = NAMES.filter((name) => fields[name]?.trim());
    if (given.length === 0) return 'Nothing changed.';
    const limits = Object.fromEntries(
      given.map((name) => [name, parseLimit(fields[name]!.trim())]),
    );
    await write('setLimits', { queue, group: fields.group || undefined, limits });
    return 'The limits are in force.';
  };
  return (
    <Dialog title={`Limits of ${queue}`} confirm="Set limits" onConfirm={onConfirm}>
      <p class="muted">They hold over all processes. Empty keeps a limit; “none” lifts it.</p>
      {NAMES.filter((name) => !group || name.startsWith('group')).map((name) => (
        <label>
          {LABELS[name]}
          <input
            name={name}
            placeholder={name.endsWith('Limit') ? 'such as 100/1m' : 'such as 20'}
          />
        </label>
      ))}
      <GroupField group={group} />
    </Dialog>
  );
}

function LimitButtons({ overrides, ...scope }: Scope & { overrides: Limits }): JSX.Element {
  return (
    <>
      {Object.keys(overrides).length > 0 && (
        <Action onClick={() => act('resetLimits', scope, 'The overrides are gone.')}>Reset</Action>
      )}
      <Action onClick={() => openDialog(<LimitsDialog {...scope} />)}>Change limits</Action>
    </>
  );
}

/** A queue's limits, and the groups that are paused or have their own. */
export function PolicyCards({ queue, policy }: { queue: string; policy: Policy }): JSX.Element {
  const { declared, overrides, groups } = policy;
  const limits = NAMES.map((name) => [
    LABELS[name],
    name in overrides ? (
      <>
        {describe(overrides[name])} <span class="muted">(handler: {describe(declared[name])})</span>
      </>
    ) : (
      describe(declared[name])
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
                  <td>{limit === undefined ? 'as the queue' : describe(limit)}</td>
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
