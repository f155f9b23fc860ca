type Listener = Parameters<AbortSignal['addEventListener']>[1];

/**
 * Passes what the signal's listeners throw or reject with to `report`. Node would raise it as an
 * uncaught exception, which ends the process and all its other jobs. `onabort` is covered too, since
 * Node sets it through `addEventListener`.
 */
export function guardListeners(signal: AbortSignal, report: (error: unknown) => void): AbortSignal {
  const guards = new WeakMap<Listener, Listener>();
  const guardOf = (listener: Listener): Listener => {
    // Node decides what to do with a value that is no listener.
    if (Object(listener) !== listener) return listener;
    const call = async (event: Event): Promise<void> => {
      const returned: unknown =
        typeof listener === 'function' ? listener.call(signal, event) : listener.handleEvent(event);
      await returned;
    };
    const guard = guards.get(listener) ?? ((event: Event) => void call(event).catch(report));
    guards.set(listener, guard);
    return guard;
  };
  for (const name of ['addEventListener', 'removeEventListener'] as const) {
    const original = signal[name].bind(signal);
    const value: typeof original = (type: string, listener: Listener, options?: object | boolean) =>
      original(type, guardOf(listener), options);
    Object.defineProperty(signal, name, { value, configurable: true, writable: true });
  }
  return signal;
}
