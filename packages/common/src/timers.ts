import * as timers from 'node:timers';

// An app's tests may fake the global timers and clock, and then nothing that waits on them ever
// goes on. Postgres runs in real time regardless, so background work keeps the real ones.
export const { setTimeout, clearTimeout, setImmediate } = timers;
export { performance } from 'node:perf_hooks';
