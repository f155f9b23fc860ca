import type { ComponentChildren, JSX } from 'preact';
import { useRef } from 'preact/hooks';
import { afresh, read, write } from '../data/api.js';
import { useRead } from '../data/use-read.js';
import { Action, change, Dialog, type Report, withObstacle } from './action.js';

/** What a pause or a limit applies to: a queue, or one group in it. */
export interface Scope {
  queue: string;
  group?: string;
  /** That of the rules which the viewer sees. */
  stamp: string;
}

/** A box for a group, which offers those that are known. A row's own group cannot be changed. */
export function GroupField({ queue, group }: Scope): JSX.Element {
  const busiest = useRead('groups', { queue }, 60_000).data?.groups ?? [];
  return (
    <label>
      Group
      <input
        name="group"
        list="groups"
        defaultValue={group}
        readOnly={Boolean(group)}
        placeholder="the whole queue"
      />
      <datalist id="groups">
        {busiest.map((one) => (
          <option key={one.group} value={one.group} />
        ))}
      </datalist>
    </label>
  );
}

/** Reads what was typed in a `GroupField`. It rejects once for a group in which it finds no job. */
export function useScope({
  queue,
  group: fixed,
  stamp,
}: Scope): (typed?: string) => Promise<Scope> {
  const pointedOut = useRef('');
  return async (typed = '') => {
    if (fixed || typed === '') return { queue, group: fixed, stamp };
    const group = typed.trim();
    if (!group) throw new Error('The group is only spaces. Empty the box to mean the whole queue.');
    const { groups } = await afresh(() => read('policy', { queue, group }));
    if (groups.length > 0)
      throw new Error(
        `The group “${group}” has rules of its own. Use its row on the queue’s page.`,
      );
    if (pointedOut.current === group) return { queue, group, stamp };
    const { owners, cursor } = await read('count', { queue, group });
    if (owners.length > 0) return { queue, group, stamp };
    pointedOut.current = group;
    const finding = cursor ? 'A quick search found no job' : 'There is no job';
    throw new Error(
      `${finding} of the group “${group}” in ${queue}. Check its spelling and case, or confirm again to go on.`,
    );
  };
}

export const nameOf = ({ queue, group }: Scope): string => (group ? `${group} in ${queue}` : queue);

export function PauseButton({ paused, ...scope }: Scope & { paused: boolean }): ComponentChildren {
  const resume = async (): Promise<Report> =>
    withObstacle(await change('resume', scope, `Resumed ${nameOf(scope)}.`), scope);
  return (
    <Action kind={paused && 'primary'} run={resume} dialog={!paused && <PauseDialog {...scope} />}>
      {paused ? 'Resume' : 'Pause'}
    </Action>
  );
}

function PauseDialog(shown: Scope): JSX.Element {
  const scopeOf = useScope(shown);
  const onConfirm = async (fields: Record<string, string>): Promise<string> => {
    const scope = await scopeOf(fields.group);
    await write('pause', { ...scope, for: fields.for || undefined });
    return `Paused ${nameOf(scope)}.`;
  };
  return (
    <Dialog title={`Pause ${nameOf(shown)}`} confirm="Pause" onConfirm={onConfirm}>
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
      <GroupField {...shown} />
    </Dialog>
  );
}
