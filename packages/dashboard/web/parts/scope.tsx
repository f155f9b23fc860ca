import type { JSX } from 'preact';

/** What a pause or a limit applies to: a queue, or one group in it. */
export interface Scope {
  queue: string;
  group?: string;
}

export function GroupField({ group }: { group?: string }): JSX.Element {
  return (
    <label>
      Group <input name="group" defaultValue={group} placeholder="the whole queue" />
    </label>
  );
}
