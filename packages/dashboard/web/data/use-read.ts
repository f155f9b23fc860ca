import { useEffect, useState } from 'preact/hooks';
import { read, type ReadName, REFRESH_EVENT, type Reply } from './api.js';

export interface Loaded<T> {
  /** The last answer. It stays while a later read fails. */
  data?: T;
  error?: string;
}

/** Loads now, after each write, and `everyMs` after each answer, but never in a hidden tab. */
export function useLoad<T>(
  key: string,
  load: (signal: AbortSignal) => Promise<T>,
  everyMs: number | null,
): Loaded<T> {
  const [state, setState] = useState<Loaded<T> & { key: string }>({ key });

  useEffect(() => {
    let timer: number | undefined;
    let latest: AbortController | undefined;
    const stop = (): void => {
      clearTimeout(timer);
      latest?.abort();
    };
    const refresh = async (): Promise<void> => {
      stop();
      if (document.hidden) return;
      const { signal } = (latest = new AbortController());
      const outcome = await load(signal).then(
        (data) => ({ data, error: undefined }),
        (error: Error) => ({ error: error.message }),
      );
      if (signal.aborted) return;
      setState((before) => ({ ...(before.key === key && before), ...outcome, key }));
      if (everyMs !== null) timer = window.setTimeout(refresh, everyMs);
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
