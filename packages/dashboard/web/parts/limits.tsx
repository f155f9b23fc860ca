import type { ComponentChildren, JSX } from 'preact';
import { type Reply, write } from '../data/api.js';
import { count, exactDuration } from '../data/format.js';
import { act, Action } from './action.js';
import { Dialog, openDialog } from './overlays.js';
import { nameOf } from './pause.js';
import { GroupField, type Scope, useScope } from './scope.js';

type Limits = Reply<'policy'>['overrides'];

export const LIMIT_LABELS = {
  globalConcurrency: 'Jobs at once',
  rateLimit: 'Starts',
  groupConcurrency: 'Jobs at once, per group',
  groupRateLimit: 'Starts, per group',
};
export const LIMIT_NAMES = Object.keys(LIMIT_LABELS) as (keyof Limits)[];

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

/** Reads "20", "none", "100/1m", "none per 1 d", or limits as `describeLimit` writes them. */
function parseLimit(name: LimitName, text: string): unknown {
  if (/^(none|no limit)$/i.test(text)) return null;
  const wrong = (problem: string): Error => new Error(`“${LIMIT_LABELS[name]}” ${problem}.`);
  const amountIn = (digits: string): number => {
    if (/^[1-9]\d{0,8}$|^[1-9]\d{0,2}(,\d{3}){1,2}$/.test(digits))
      return Number(digits.replaceAll(',', ''));
    throw wrong('must be a whole number from 1 up, or “none”');
  };
  if (!name.endsWith('Limit')) return amountIn(text);
  const rates = text.split(';').map((rate) => {
    const [, max, per, shared] =
      /^\s*(\S+?)\s*(?:\/|per )\s*(.+?)(?:, shared as “(.+)”)?\s*$/i.exec(rate) ?? [];
    if (!max || !per) throw wrong('needs a number and a time, such as 100 per 1 min');
    // The server would read "100/60" as 100 in 60 milliseconds.
    if (Number(per) > 0) throw wrong(`needs a unit for its time, such as ${max} per ${per} s`);
    const most = /^none$/i.test(max) ? null : amountIn(max);
    return { max: most, per: /^[a-z]/i.test(per) ? `1${per}` : per, name: shared };
  });
  return rates.length === 1 ? rates[0] : rates;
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

function LimitsDialog({ queue, group, current }: LimitProps): JSX.Element {
  const scopeOf = useScope({ queue, group });
  const onConfirm = async (fields: Record<string, string>): Promise<string> => {
    const given = LIMIT_NAMES.filter((name) => fields[name]?.trim());
    if (given.length === 0) throw new Error('Fill in the limits that should change.');
    const limits = Object.fromEntries(
      given.map((name) => [name, parseLimit(name, fields[name]!.trim())]),
    );
    const scope = await scopeOf(fields.group);
    if (scope.group && given.some((name) => !name.startsWith('group'))) {
      throw new Error('One group takes only the limits that are per group.');
    }
    await write('setLimits', { ...scope, limits }).catch(inFormWords);
    return `The limits of ${nameOf(scope)} are in force.`;
  };
  return (
    <Dialog
      title={`Limits of ${nameOf({ queue, group })}`}
      confirm="Set limits"
      onConfirm={onConfirm}
    >
      <p class="muted">
        They hold over all processes. Write 20, or 100 per 1 min. Empty keeps a limit; “none” lifts
        it. Of several rates, those left out stay; “none per 1 min” removes that one.
      </p>
      {LIMIT_NAMES.filter((name) => !group || name.startsWith('group')).map((name) => (
        <label>
          {LIMIT_LABELS[name]}
          <input name={name} placeholder={`now: ${describeLimit(current[name])}`} />
        </label>
      ))}
      <GroupField queue={queue} group={group} />
    </Dialog>
  );
}

export function ChangeLimits(props: LimitProps): JSX.Element {
  return <Action onClick={() => openDialog(<LimitsDialog {...props} />)}>Change limits</Action>;
}

/** One limit. If it is overridden, also what it would be otherwise, and a way back to that. */
export function Limit(props: {
  scope: Scope;
  name: LimitName;
  own: Limits;
  inherited: Limits;
}): ComponentChildren {
  const { scope, name, own } = props;
  const inherited = describeLimit(props.inherited[name]);
  if (!(name in own)) return inherited;
  const report = `“${LIMIT_LABELS[name]}” of ${nameOf(scope)} is back to ${inherited}.`;
  return (
    <>
      {describeLimit(own[name])}{' '}
      <span class="muted">
        ({scope.group ? 'queue' : 'handler'}: {inherited})
      </span>{' '}
      <Action onClick={() => act('resetLimit', { ...scope, limit: name }, report)}>Reset</Action>
    </>
  );
}
