import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Alert } from './layout.js';

const TOAST_MS = 6000;

interface Shown {
  toast?: { text: string; isError: boolean };
  dialog?: JSX.Element;
}

let show: (change: Shown) => void;

export function toast(text: string, isError = false): void {
  show({ toast: { text, isError } });
}

/** A dialog lives apart from its button, which a refresh may remove or give to another row. */
export function openDialog(dialog: JSX.Element): void {
  show({ dialog });
}

/** Where toasts and dialogs appear. */
export function Overlays(): JSX.Element {
  const [shown, setShown] = useState<Shown>({});
  show = (change) => setShown((before) => ({ ...before, ...change }));
  useEffect(() => {
    const timer = setTimeout(() => show({ toast: undefined }), TOAST_MS);
    return () => clearTimeout(timer);
  }, [shown.toast]);
  return (
    <>
      <div class="toasts" role="status">
        {shown.toast && (
          <p data-tone={shown.toast.isError ? 'critical' : 'good'}>{shown.toast.text}</p>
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
  children?: ComponentChildren;
  /** Resolves to what to report. Closing the dialog aborts the signal. */
  onConfirm(fields: Record<string, string>, signal: AbortSignal): Promise<string>;
}

export function Dialog(props: DialogProps): JSX.Element {
  const element = useRef<HTMLDialogElement>(null);
  const [closed] = useState(() => new AbortController());
  const [state, setState] = useState<{ isBusy?: boolean; error?: string }>({});
  useLayoutEffect(() => element.current?.showModal(), []);

  const close = (): void => element.current?.close();
  const onClose = (): void => {
    closed.abort();
    show({ dialog: undefined });
  };
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target as HTMLFormElement));
    setState({ isBusy: true });
    props.onConfirm(fields as Record<string, string>, closed.signal).then(
      (report) => (toast(report), close()),
      (error: Error) => setState({ error: error.message }),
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
            {state.isBusy ? 'Stop' : 'Close'}
          </button>
          <button class={props.isDangerous ? 'primary danger' : 'primary'} disabled={state.isBusy}>
            {props.confirm}
          </button>
        </div>
      </form>
    </dialog>
  );
}
