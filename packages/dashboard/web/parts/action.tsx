import type { ComponentChildren } from 'preact';
import type { WriteName } from '../../src/api/writes.js';
import { settings, write } from '../data/api.js';
import { toast } from './overlays.js';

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

/** Writes without asking, and reports how it went. */
export function act(name: WriteName, input: object, success: string): void {
  write(name, input).then(
    (changed) => toast(changed === false ? { warning: 'Nothing changed.' } : success),
    (error: Error) => toast({ error: error.message }),
  );
}
