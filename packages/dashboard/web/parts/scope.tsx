import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import { read } from '../data/api.js';
import { useRead } from '../data/use-read.js';

/** What a pause or a limit applies to: a queue, or one group in it. */
export interface Scope {
  queue: string;
  group?: string;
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
export function useScope({ queue, group: fixed }: Scope): (typed?: string) => Promise<Scope> {
  const pointedOut = useRef('');
  return async (typed = '') => {
    if (fixed || typed === '') return { queue, group: fixed };
    const group = typed.trim();
    if (!group) throw new Error('The group is only spaces. Empty the box to mean the whole queue.');
    if (pointedOut.current === group) return { queue, group };
    const { owners, cursor } = await read('count', { queue, group });
    if (owners.length > 0) return { queue, group };
    pointedOut.current = group;
    const finding = cursor ? 'A quick search found no job' : 'There is no job';
    throw new Error(
      `${finding} of the group “${group}” in ${queue}. Check its spelling and case, or confirm again to go on.`,
    );
  };
}
