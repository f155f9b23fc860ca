import { callRate, now } from '../measure.js';
import { loadNotifySide } from '../sides/load.js';
import type { Setup } from '../sides/side.js';

/** The operations of a process that sends or receives notifications. */
export function notifying(setup: Setup) {
  let received: Promise<number>;

  return {
    /** Subscribes to `c0`, `c1` and so on, and expects `count` messages in all. */
    async subscribe(channels: number, count: number): Promise<void> {
      const side = await loadNotifySide(setup);
      let [seen, firstAt] = [0, 0];
      let finish: (rate: number) => void;
      received = new Promise((resolve) => (finish = resolve));
      for (let index = 0; index < channels; index++) {
        await side.subscribe(`c${index}`, () => {
          if (seen++ === 0) firstAt = now();
          if (seen === count) finish((count / (now() - firstAt)) * 1000);
        });
      }
      setTimeout(() => {
        if (seen < count) throw new Error(`Only ${seen} of ${count} notifications arrived.`);
      }, 30_000);
    },

    receiveRate: (): Promise<number> => received,

    async notifyRate(callers: number, ms: number): Promise<number> {
      const side = await loadNotifySide(setup);
      // Distinct payloads, because Postgres folds equal ones in a transaction into one.
      return callRate(callers, ms, (n) => side.notify('c0', String(n)));
    },
  };
}
