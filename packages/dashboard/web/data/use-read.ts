import { useEffect, useState } from 'preact/hooks';
import { read, type ReadName, REFRESH_EVENT, type Reply } from './api.js';

export interface Loaded<T> {
  /** The last answer. It stays while a later read fails. */
  data?: T;
  error?: string;
  /** True while `data` is only what a first load has found so far. */
  isPartial?: boolean;
}

/** A load of several requests calls `onPart` after each. */
export type Load<T> = (signal: AbortSignal, onPart: (soFar: T) => void) => Promise<T>;

const SILENCE_MS = 4000;
/** A load waits this many times as long as the last took, so that a costly one is made rarely. */
const REST_FACTOR = 5;

/** Loads now, after each write, and `everyMs` after each answer, but never in a hidden tab. */
export function useLoad<T>(key: string, load: Load<T>, everyMs: number | null): Loaded<T> {
  const [state, setState] = useState<Loaded<T> & { key: string }>({ key });

  useEffect(() => {
    let timer: number | undefined;
    let latest: AbortController | undefined;
    const update = (change: (before: Loaded<T>) => Loaded<T>): void =>
      setState((last) => {
        const before = last.key === key ? last : {};
        return { ...before, ...change(before), key };
      });
    const after = (ms: number, then: () => void): void => {
      clearTimeout(timer);
      timer = window.setTimeout(then, ms);
    };
    const expectAnswer = (): void =>
      after(SILENCE_MS, () => update(() => ({ error: 'The server is not answering.' })));
    const stop = (): void => {
      clearTimeout(timer);
      latest?.abort();
    };
    const refresh = async (): Promise<void> => {
      stop();
      if (document.hidden) return;
      const { signal } = (latest = new AbortController());
      const startedAt = performance.now();
      const onPart = (data: T): void => {
        if (signal.aborted) return;
        expectAnswer();
        update((before) =>
          before.data === undefined || before.isPartial
            ? { data, isPartial: true, error: undefined }
            : {},
        );
      };
      expectAnswer();
      const outcome = await load(signal, onPart).then(
        (data) => ({ data, error: undefined, isPartial: false }),
        (error: Error) => ({ error: error.message }),
      );
      if (signal.aborted) return;
      clearTimeout(timer);
      update(() => outcome);
      const restMs = outcome.error ? 0 : REST_FACTOR * (performance.now() - startedAt);
      if (everyMs !== null)
        after(Math.max(everyMs, Math.min(restMs, 10 * everyMs)), () => void refresh());
    };

    const mounted = new AbortController();
    for (const event of [REFRESH_EVENT, 'visibilitychange']) {
      addEventListener(event, refresh, { signal: mounted.signal, capture: true });
    }
    void refresh();
    return () => {
      mounted.abort();
      stop();
    };
  }, [key, everyMs]);

  return state.key === key ? state : {};
}

export function useRead<Name extends ReadName>(
  name: Name,
  input: object = {},
  everyMs = 2000,
): Loaded<Reply<Name>> {
  return useLoad(JSON.stringify([name, input]), (signal) => read(name, input, signal), everyMs);
}
