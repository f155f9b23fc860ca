import { setTimeout as sleep } from 'node:timers/promises';
import { callRate, inLoops, now } from '../measure.js';
import type { RunLocked } from '../sides/shared-state.js';
import type { Setup } from '../sides/side.js';

const CALLERS = 32;
const VALUE = {
  id: 7,
  name: 'Ada Lovelace',
  email: 'ada@example.com',
  roles: ['admin', 'billing'],
};

/** The operations of a process that uses shared values, a throttler or locks. */
export function sharing(setup: Setup) {
  const sides = () => import('../sides/shared-state.js');
  let runLocked: RunLocked;

  return {
    async setRate(keys: number, ms: number): Promise<number> {
      const values = await (await sides()).openValues(setup);
      return callRate(CALLERS, ms, (n) => values.set(`user:${n % keys}`, VALUE));
    },

    async getRate(keys: number, ms: number): Promise<number> {
      const values = await (await sides()).openValues(setup);
      await inLoops(CALLERS, keys, (n) => values.set(`user:${n}`, VALUE));
      return callRate(CALLERS, ms, async (n) => {
        if (!(await values.get(`user:${n % keys}`))) throw new Error('A value is missing.');
      });
    },

    async hitRate(keys: number, ms: number): Promise<number> {
      const hit = await (await sides()).openThrottler(setup);
      let sent = 0;
      const rate = await callRate(CALLERS, ms, () => hit(`client ${sent++ % keys}`));
      const counted = (await hit('client 0')) - 1;
      if (counted !== Math.ceil(sent / keys)) throw new Error(`${counted} hits were counted.`);
      return rate;
    },

    async openLocks(): Promise<void> {
      runLocked = await (await sides()).openLocks(setup);
    },

    lockRate: (ms: number): Promise<number> =>
      callRate(CALLERS, ms, (n) => runLocked(`order:${n}`, () => undefined)),

    /** Holds one lock for a moment, again and again, and gives when each hold began and ended. */
    async takeTurns(count: number): Promise<[number, number][]> {
      const holds: [number, number][] = [];
      await inLoops(1, count, () =>
        runLocked('contended', async () => {
          const beganAt = now();
          await sleep(5);
          holds.push([beganAt, now()]);
        }),
      );
      return holds;
    },
  };
}
