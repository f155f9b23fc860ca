import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Destination } from '../../src/api/reads.js';
import type { WriteName } from '../../src/api/writes.js';
import { read, settings, write } from '../data/api.js';
import { Alert } from './layout.js';

const TOAST_MS = 6000;

/** How an action went. Plain text means that it did all that was asked. */
export type Report = string | { warning: string } | { error: string };

const STILL_UNDER_WAY = { warning: 'There is no answer yet. The change may still be made.' };

interface Shown {
  toast?: { text: string; tone: string };
  dialog?: JSX.Element;
}

let show: (change: Shown) => void;

function toast(report: Report): void {
  if (typeof report === 'string') show({ toast: { text: report, tone: 'good' } });
  else if ('warning' in report) show({ toast: { text: report.warning, tone: 'warning' } });
  else show({ toast: { text: report.error, tone: 'critical' } });
}

/** Where toasts and dialogs appear. */
export function Overlays(): JSX.Element {
  const [shown, setShown] = useState<Shown>({});
  show = (change) => setShown((before) => ({ ...before, ...change }));
  useEffect(() => {
    // Bad news stays until it is dismissed.
    if (shown.toast?.tone !== 'good') return undefined;
    const timer = setTimeout(() => show({ toast: undefined }), TOAST_MS);
    return () => clearTimeout(timer);
  }, [shown.toast]);
  return (
    <>
      <div class="toasts" role="status">
        {shown.toast && (
          <p data-tone={shown.toast.tone}>
            <span>{shown.toast.text}</span>
            <button type="button" aria-label="Dismiss" onClick={() => show({ toast: undefined })}>
              ✕
            </button>
          </p>
        )}
      </div>
      {shown.dialog}
    </>
  );
}

interface DialogProps {
  title: string;
  confirm: string;
  isDangerous?: boolean;
  /** Keeps it from being confirmed yet. */
  isWaiting?: boolean;
  /** Whether `onConfirm` stops at its signal. Any other change goes on once it is sent. */
  canStop?: boolean;
  children?: ComponentChildren;
  /** Resolves to what to report. Closing the dialog aborts the signal. */
  onConfirm(fields: Record<string, string>, signal: AbortSignal): Promise<Report>;
}

export function Dialog(props: DialogProps): JSX.Element {
  const element = useRef<HTMLDialogElement>(null);
  const [closed] = useState(() => new AbortController());
  const [state, setState] = useState<{ isBusy?: boolean; error?: string }>({});
  const isBusy = useRef(false);
  useLayoutEffect(() => element.current?.showModal(), []);

  const close = (): void => element.current?.close();
  useLayoutEffect(() => {
    addEventListener('hashchange', close);
    return () => removeEventListener('hashchange', close);
  }, []);
  const onClose = (): void => {
    if (isBusy.current && !props.canStop) toast(STILL_UNDER_WAY);
    closed.abort();
    show({ dialog: undefined });
  };
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target as HTMLFormElement));
    setState({ isBusy: true });
    isBusy.current = true;
    props
      .onConfirm(fields as Record<string, string>, closed.signal)
      .finally(() => (isBusy.current = false))
      .then(
        (report) => (toast(report), close()),
        (error: Error) =>
          closed.signal.aborted
            ? toast({ error: error.message })
            : setState({ error: error.message }),
      );
  };

  return (
    <dialog ref={element} onClose={onClose} aria-label={props.title}>
      <form onSubmit={onSubmit}>
        <h2>{props.title}</h2>
        {props.children}
        {state.error && <Alert>{state.error}</Alert>}
        <div class="actions">
          <button type="button" onClick={close}>
            {state.isBusy && props.canStop ? 'Stop' : 'Close'}
          </button>
          <button
            class={props.isDangerous ? 'primary danger' : 'primary'}
            disabled={state.isBusy || props.isWaiting}
          >
            {props.confirm}
          </button>
        </div>
      </form>
    </dialog>
  );
}

const PATIENCE_MS = 3000;

/** A button that opens a `dialog`, or else does `run` and tells how it went. A read-only dashboard has none. */
export function Action(props: {
  children: string;
  dialog?: JSX.Element | false;
  run?: () => Promise<Report>;
  kind?: 'primary' | 'danger' | false;
}): ComponentChildren {
  const { dialog, run, kind } = props;
  const onClick = (event: MouseEvent): void => {
    // The second half of a double click may land on the row that has taken this one's place.
    if (event.detail > 1) return;
    // A dialog lives apart from its button, and keeps what that showed, whatever a refresh does to its row.
    if (dialog) show({ dialog });
    else report(run!());
  };
  return settings.readOnly ? null : (
    <button type="button" class={kind || undefined} onClick={onClick}>
      {props.children}
    </button>
  );
}

function report(action: Promise<Report>): void {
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
  { queue, group, kind }: Partial<Destination>,
): Promise<Report> {
  if (typeof done !== 'string' || !queue) return done;
  const obstacle = await read('obstacle', { queue, group, kind }).catch(() => null);
  return obstacle ? { warning: `${done} But nothing will run: ${obstacle}.` } : done;
}
