import { constants } from 'node:os';

/**
 * After its shutdown hooks, Nest ends the process by sending it the same signal again. The kernel
 * ignores a signal that a container's first process does not handle, so a handler that outlasted
 * the shutdown would work on while its job runs elsewhere. This supplies the missing default.
 */
export function exitAsPid1On(signal: string | undefined): void {
  if (process.pid !== 1 || signal === undefined || !(signal in constants.signals)) return;
  // In a shutdown that a signal began, Nest listens until its last hook has run.
  if (process.listenerCount(signal) === 0 || handled.has(signal)) return;
  handled.add(signal);
  process.on(signal, () => {
    if (process.listenerCount(signal) === 1) process.exit();
  });
}

const handled = new Set<string>();
