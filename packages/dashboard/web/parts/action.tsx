import type { ComponentChildren } from 'preact';
import type { WriteName } from '../../src/api/writes.js';
import { read, settings, write } from '../data/api.js';
import { type Report, STILL_UNDER_WAY, toast } from './overlays.js';

const PATIENCE_MS = 3000;

/** A button that changes something, and so is absent from a read-only dashboard. */
export function Action(props: {
  children: string;
  onClick: () => void;
  kind?: 'primary' | 'danger';
}): ComponentChildren {
  // The second half of a double click may land on the row that has taken this one's place.
  const onClick = (event: MouseEvent): void => void (event.detail > 1 || props.onClick());
  return settings.readOnly ? null : (
    <button type="button" class={props.kind} onClick={onClick}>
      {props.children}
    </button>
  );
}

/** Tells how an action that has no dialog went. */
export function report(action: Promise<Report>): void {
  const timer = setTimeout(toast, PATIENCE_MS, STILL_UNDER_WAY);
  void action
    .catch((error: Error) => ({ error: error.message }))
    .then(toast)
    .finally(() => clearTimeout(timer));
}

/** Writes, and resolves to what to report. */
export async function change(name: WriteName, input: object, success: string): Promise<Report> {
  return (await write(name, input)) === false ? { warning: 'Nothing changed.' } : success;
}

/** Adds to the report of an action that is meant to start jobs what keeps them from starting. */
export async function withObstacle(
  done: Report,
  { queue, group }: { queue?: string; group?: string | null },
): Promise<Report> {
  if (typeof done !== 'string' || !queue) return done;
  try {
    const [queues, policy] = await Promise.all([read('queues', {}), read('policy', { queue })]);
    const obstacle =
      (policy.paused && 'the queue is paused') ||
      (policy.groups.some((one) => one.group === group && one.paused) && 'the group is paused') ||
      (!queues.some((one) => one.queue === queue && one.served) && 'the queue has no worker');
    return obstacle ? { warning: `${done} But nothing will run: ${obstacle}.` } : done;
  } catch {
    return done;
  }
}
