import type { JSX } from 'preact';
import { type Reply, write } from '../data/api.js';
import { count, duration } from '../data/format.js';
import { act, Action } from './action.js';
import { Dialog, openDialog } from './overlays.js';
import { GroupField, type Scope } from './scope.js';

type Limits = Reply<'policy'>['overrides'];

export const LIMIT_LABELS = {
  globalConcurrency: 'Jobs at once',
  rateLimit: 'Starts',
  groupConcurrency: 'Jobs at once, per group',
  groupRateLimit: 'Starts, per group',
};
export const LIMIT_NAMES = Object.keys(LIMIT_LABELS) as (keyof Limits)[];

export function describeLimit(limit: Limits[keyof Limits]): string {
  if (limit == null) return 'no limit';
  if (typeof limit === 'number') return count(limit);
  return [limit]
    .flat()
    .map(({ max, per, name }) => {
      const rate = `${count(max)} per ${duration(Number(per))}`;
      return name === undefined ? rate : `${rate}, shared as “${name}”`;
    })
    .join('; ');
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
    const given = LIMIT_NAMES.filter((name) => fields[name]?.trim());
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
      {LIMIT_NAMES.filter((name) => !group || name.startsWith('group')).map((name) => (
        <label>
          {LIMIT_LABELS[name]}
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

export function LimitButtons({ overrides, ...scope }: Scope & { overrides: Limits }): JSX.Element {
  return (
    <>
      {Object.keys(overrides).length > 0 && (
        <Action onClick={() => act('resetLimits', scope, 'The overrides are gone.')}>Reset</Action>
      )}
      <Action onClick={() => openDialog(<LimitsDialog {...scope} />)}>Change limits</Action>
    </>
  );
}
