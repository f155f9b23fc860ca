import * as timers from 'node:timers';
import { runInThisContext } from 'node:vm';

// An app's tests may fake the global timers and clock, and then nothing that waits on them ever
// goes on. Postgres runs in real time regardless, so background work keeps the real ones.
export const { setTimeout, clearTimeout, setImmediate } = timers;
// Jest fakes it on a copy of `process`, which is also what `node:process` gives there.
export const nextTick = runInThisContext('process.nextTick') as (callback: () => void) => void;
export { performance } from 'node:perf_hooks';
