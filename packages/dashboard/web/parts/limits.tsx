import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';
import { type Reply, write } from '../data/api.js';
import { count, exactDuration, TIME_UNITS, unitOf } from '../data/format.js';
import { Action, change, Dialog } from './action.js';
import { Card, Facts, Search, Table } from './layout.js';
import { GroupField, nameOf, PauseButton, type Scope, useScope } from './pause.js';
import { Name, Pill, Time } from './values.js';

type Limits = Reply<'policy'>['overrides'];

const LIMIT_LABELS = {
  globalConcurrency: 'Jobs at once',
  rateLimit: 'Starts',
  groupConcurrency: 'Jobs at once, per group',
  groupRateLimit: 'Starts, per group',
};
const LIMIT_NAMES = Object.keys(LIMIT_LABELS) as (keyof Limits)[];

function describeLimit(limit: Limits[keyof Limits]): string {
  if (limit == null) return 'no limit';
  if (typeof limit === 'number') return count(limit);
  return [limit]
    .flat()
    .map(({ max, per, name }) => {
      const rate = `${count(max)} per ${exactDuration(Number(per))}`;
      return name === undefined ? rate : `${rate}, shared as “${name}”`;
    })
    .join('; ');
}

type LimitName = keyof Limits;

type Fields = Record<string, string>;
type Window = { max: number | null; per: number; name?: string };

const isRate = (name: LimitName): boolean => name.endsWith('Limit');
const windowsOf = (limit: unknown): Window[] => [(limit ?? []) as Window].flat();

/** What the form's rows for one rate limit change, as `setLimits` takes it. A row keeps its shared name. */
function changedWindows(name: LimitName, before: Window[], fields: Fields): Window[] {
  const changes: Window[] = [];
  const after: Window[] = [];
  for (let row = 0; `${name}.${row}.max` in fields; row++) {
    const [max, span, unit] = ['max', 'span', 'unit'].map((part) =>
      Number(fields[`${name}.${row}.${part}`]),
    );
    const old = before[row];
    const now = { max: max || null, per: span! * unit!, name: old?.name };
    if (old && (!now.max || old.per !== now.per)) changes.push({ ...old, max: null });
    if (now.max) after.push(now);
  }
  const isSame = changes.length === 0 && after.every(({ max }, row) => max === before[row]?.max);
  return isSame ? [] : [...changes, ...after];
}

function WindowRows({ name, windows }: { name: LimitName; windows: Window[] }): JSX.Element {
  const [rows, setRows] = useState(Math.max(1, windows.length));
  return (
    <fieldset>
      <legend>{LIMIT_LABELS[name]}</legend>
      {Array.from({ length: rows }, (_, row) => {
        const { max, per = 1000, name: shared } = windows[row] ?? {};
        const [unit] = unitOf(per);
        const field = `${name}.${row}`;
        return (
          <div class="window">
            <input
              type="number"
              min={1}
              name={`${field}.max`}
              aria-label="At most"
              placeholder="no limit"
              defaultValue={String(max ?? '')}
            />
            per
            <input
              type="number"
              min={1}
              required
              name={`${field}.span`}
              aria-label="Span"
              defaultValue={String(per / unit)}
            />
            <select name={`${field}.unit`} aria-label="Unit">
              {TIME_UNITS.map(([size, label]) => (
                <option
                  value={size}
                  ref={(option) => void (option && (option.defaultSelected = size === unit))}
                >
                  {label}
                </option>
              ))}
            </select>
            {shared && <small class="muted">counts the starts of all that share “{shared}”</small>}
          </div>
        );
      })}
      <button type="button" onClick={() => setRows(rows + 1)}>
        Add a window
      </button>
    </fieldset>
  );
}

/** The server names a field by its path, such as `setLimits.rateLimit.per`. */
function inFormWords(error: Error): never {
  throw new Error(
    error.message.replace(/setLimits\.(\w+)\S*/, (path, name: LimitName) =>
      name in LIMIT_LABELS ? `“${LIMIT_LABELS[name]}”` : path,
    ),
  );
}

/** `current` is what holds for the scope, whether it is overridden or not. */
type LimitProps = Scope & { current: Limits };

function LimitsDialog({ current, ...shown }: LimitProps): JSX.Element {
  const scopeOf = useScope(shown);
  const names = LIMIT_NAMES.filter((name) => !shown.group || name.startsWith('group'));
  const onConfirm = async (fields: Fields): Promise<string> => {
    const limits: Record<string, unknown> = {};
    for (const name of names) {
      const value = isRate(name)
        ? changedWindows(name, windowsOf(current[name]), fields)
        : Number(fields[name]) || null;
      if (Array.isArray(value) ? value.length > 0 : value !== (current[name] ?? null))
        limits[name] = value;
    }
    const given = Object.keys(limits);
    if (given.length === 0) throw new Error('These are the limits in force. Change one.');
    const scope = await scopeOf(fields.group);
    if (scope.group && given.some((name) => !name.startsWith('group'))) {
      throw new Error('One group takes only the limits that are per group.');
    }
    await write('setLimits', { ...scope, limits }).catch(inFormWords);
    return `The limits of ${nameOf(scope)} are in force.`;
  };
  return (
    <Dialog title={`Limits of ${nameOf(shown)}`} confirm="Set limits" onConfirm={onConfirm}>
      <p class="muted">
        They hold over all processes. A job starts only if every window has room. Empty a box to
        lift its limit.
      </p>
      {names.map((name) =>
        isRate(name) ? (
          <WindowRows name={name} windows={windowsOf(current[name])} />
        ) : (
          <label>
            {LIMIT_LABELS[name]}
            <input
              type="number"
              min={1}
              name={name}
              placeholder="no limit"
              defaultValue={String((current[name] as number | null) ?? '')}
            />
          </label>
        ),
      )}
      <GroupField {...shown} />
    </Dialog>
  );
}

function ChangeLimits(props: LimitProps): JSX.Element {
  return <Action dialog={<LimitsDialog {...props} />}>Change limits</Action>;
}

/** One limit. If it is overridden, also what it would be otherwise, and a way back to that. */
function Limit(props: Scope & { name: LimitName; own: Limits; base: Limits }): ComponentChildren {
  const { name, own, base, ...scope } = props;
  const inherited = describeLimit(base[name]);
  if (!(name in own)) return inherited;
  const done = `“${LIMIT_LABELS[name]}” of ${nameOf(scope)} is back to ${inherited}.`;
  return (
    <>
      {describeLimit(own[name])}{' '}
      <span class="muted">
        ({scope.group ? 'queue' : 'handler'}: {inherited})
      </span>{' '}
      <Action run={() => change('resetLimits', { ...scope, limit: name }, done)}>Reset</Action>
    </>
  );
}

/** How many groups `getPolicy` lists at most. */
const LISTED_GROUPS = 1000;

/** A queue's limits, and the groups that are paused or have their own. */
export function PolicyCards({
  queue,
  sought,
  policy,
}: {
  queue: string;
  /** The one group that `policy` was asked for. */
  sought?: string;
  policy: Reply<'policy'>;
}): JSX.Element {
  const { declared, overrides, groups, stamp } = policy;
  const current = { ...declared, ...overrides };
  const limits = LIMIT_NAMES.map((name) => [
    LIMIT_LABELS[name],
    <Limit queue={queue} stamp={stamp} name={name} own={overrides} base={declared} />,
  ]);
  const rows = groups.map(({ group, stamp, paused, pausedUntil, overrides: own }) => (
    <tr key={group}>
      <td class="wide">
        <Name text={group} />
      </td>
      <td>{paused ? <Pill tone="warning">paused</Pill> : <Pill tone="good">active</Pill>}</td>
      <td>
        <Time at={pausedUntil} />
      </td>
      {(['groupConcurrency', 'groupRateLimit'] as const).map((name) => (
        <td>
          <Limit queue={queue} group={group} stamp={stamp} name={name} own={own} base={current} />
        </td>
      ))}
      <td>
        <div class="actions">
          <ChangeLimits
            queue={queue}
            group={group}
            stamp={stamp}
            current={{ ...current, ...own }}
          />
          <PauseButton queue={queue} group={group} stamp={stamp} paused={paused} />
        </div>
      </td>
    </tr>
  ));
  return (
    <>
      <Card title="Limits" aside={<ChangeLimits queue={queue} stamp={stamp} current={current} />}>
        <Facts of={Object.fromEntries(limits)} />
      </Card>
      {(sought || rows.length >= LISTED_GROUPS) && (
        <Search
          page="queue"
          params={{ queue }}
          text={sought}
          placeholder={`A group’s whole name. The list ends after ${count(LISTED_GROUPS)}`}
        />
      )}
      {sought && rows.length === 0 && <p class="notice">That group has no rules of its own.</p>}
      {rows.length > 0 && (
        <Card title="Groups with their own rules">
          <Table columns={['Group', 'Status', 'Resumes', 'Jobs at once', 'Starts', '']}>
            {rows}
          </Table>
        </Card>
      )}
    </>
  );
}
