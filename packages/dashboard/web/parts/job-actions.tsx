import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { type Job, write } from '../data/api.js';
import { plural } from '../data/format.js';
import type { Params } from '../data/route.js';
import { act, Action } from './action.js';
import { Facts } from './layout.js';
import { Dialog, openDialog } from './overlays.js';

const VERBS = {
  retry: { label: 'Retry', done: 'Retried', effect: 'Each gets fresh attempts.' },
  cancel: {
    label: 'Cancel',
    done: 'Cancelled',
    effect: 'Jobs that come later in a flow are cancelled too.',
  },
  delete: {
    label: 'Delete',
    done: 'Deleted',
    effect: 'This cannot be undone. Jobs that come later in a flow are cancelled.',
  },
};

type Verb = keyof typeof VERBS;

const verbsFor = (state: string): Verb[] => {
  if (state === 'dead') return ['retry', 'cancel', 'delete'];
  if (state === 'running') return ['cancel'];
  return state === 'completed' || state === 'cancelled' ? ['delete'] : ['cancel', 'delete'];
};

const kindOf = (verb: Verb): 'danger' | undefined => (verb === 'delete' ? 'danger' : undefined);

export function JobActions({ job: { id, state } }: { job: Job }): JSX.Element {
  const ask = (verb: Verb): void => {
    const { label, done, effect } = VERBS[verb];
    const onConfirm = async (): Promise<string> =>
      (await write(verb, { id })) ? `${done} job ${id}.` : 'Nothing changed.';
    openDialog(
      <Dialog
        title={`${label} job ${id}?`}
        confirm={`${label} job`}
        isDangerous
        onConfirm={onConfirm}
      >
        <p class="muted">{effect}</p>
      </Dialog>,
    );
  };
  return (
    <>
      {['dead', 'cancelled', 'scheduled'].includes(state) && (
        <Action kind="primary" onClick={() => act('retry', { id }, `Job ${id} will run now.`)}>
          {state === 'scheduled' ? 'Run now' : 'Retry'}
        </Action>
      )}
      {verbsFor(state)
        .filter((verb) => verb !== 'retry')
        .map((verb) => (
          <Action key={verb} kind={kindOf(verb)} onClick={() => ask(verb)}>
            {VERBS[verb].label}
          </Action>
        ))}
    </>
  );
}

interface BulkProps {
  selection: Params;
  /** The message that `selection.errorOf` stands for. */
  error?: string | null;
}

/** Acts on every job that a selection with a queue and a state matches. */
export function BulkActions(props: BulkProps): JSX.Element {
  return (
    <>
      {verbsFor(props.selection.state!).map((verb) => (
        <Action
          key={verb}
          kind={kindOf(verb)}
          onClick={() => openDialog(<BulkDialog verb={verb} {...props} />)}
        >
          {`${VERBS[verb].label} all`}
        </Action>
      ))}
    </>
  );
}

function BulkDialog({ verb, selection, error }: BulkProps & { verb: Verb }): JSX.Element {
  const { label, done, effect } = VERBS[verb];
  const { queue, state, group, text } = selection;
  const [changed, onProgress] = useState<number>();
  const onConfirm = async (_: unknown, signal: AbortSignal): Promise<string> => {
    const total = await write(`${verb}Many`, selection, { onProgress, signal });
    return `${done} ${plural(Number(total), 'job')}.`;
  };
  return (
    <Dialog
      title={`${label} all matching jobs?`}
      confirm={`${label} jobs`}
      isDangerous={verb !== 'retry'}
      onConfirm={onConfirm}
    >
      <Facts of={{ Queue: queue, State: state, Group: group, Text: text, 'Errors like': error }} />
      <p class="muted">This takes every match, not only those on screen. {effect}</p>
      {changed !== undefined && <p>{`${done} ${plural(changed, 'job')} so far…`}</p>}
    </Dialog>
  );
}
