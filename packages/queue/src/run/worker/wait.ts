import { scopes } from './scope.js';

/**
 * For code that cannot go on until the handler starts again. The promise never settles, so no `catch`
 * or `finally` can mistake the wait for a failure. It is freed along with the handler.
 */
export function waitForNextRun(): Promise<never> {
  scopes.getStore()?.onWait?.();
  return new Promise(() => undefined);
}
