import type { ComponentChildren, JSX } from 'preact';
import { write } from '../data/api.js';
import { Action, change, report, withObstacle } from './action.js';
import { Dialog, openDialog, type Report } from './overlays.js';
import { GroupField, type Scope, useScope } from './scope.js';

export const nameOf = ({ queue, group }: Scope): string => (group ? `${group} in ${queue}` : queue);

export function PauseButton({ paused, ...scope }: Scope & { paused: boolean }): ComponentChildren {
  const resume = async (): Promise<Report> =>
    withObstacle(await change('resume', scope, `Resumed ${nameOf(scope)}.`), scope);
  return paused ? (
    <Action kind="primary" onClick={() => report(resume())}>
      Resume
    </Action>
  ) : (
    <Action onClick={() => openDialog(<PauseDialog {...scope} />)}>Pause</Action>
  );
}

function PauseDialog({ queue, group }: Scope): JSX.Element {
  const scopeOf = useScope({ queue, group });
  const onConfirm = async (fields: Record<string, string>): Promise<string> => {
    const scope = await scopeOf(fields.group);
    await write('pause', { ...scope, for: fields.for || undefined });
    return `Paused ${nameOf(scope)}.`;
  };
  return (
    <Dialog title={`Pause ${nameOf({ queue, group })}`} confirm="Pause" onConfirm={onConfirm}>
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
      <GroupField queue={queue} group={group} />
    </Dialog>
  );
}
