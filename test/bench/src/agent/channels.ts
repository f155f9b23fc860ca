import { callRate, inLoops, now } from '../measure.js';
import { libraryOf } from '../sides/catalog.js';
import type { Setup } from '../sides/side.js';

const BURST = 100;

/** About 60 bytes of JSON. */
const payloadOf = (n: number): object => ({ n, text: 'an order has been paid and is on its way' });

/** The operations of a process that uses keyed channels, stored channels or socket.io. */
export function channels(setup: Setup) {
  const loadLog = async () =>
    libraryOf(setup.side) === 'ours'
      ? (await import('../sides/ours-channels.js')).openLog(setup)
      : (await import('../sides/pg-log.js')).openLog(setup);
  const loadKeys = async () => (await import('../sides/ours-channels.js')).openKeys(setup);
  let broadcast: (payload: object) => void;
  let lastArrival: Promise<number>;

  /** Gives the function to call for each of `count` messages. */
  function expectMessages(count: number): () => void {
    let finish: (at: number) => void;
    lastArrival = new Promise((resolve) => (finish = resolve));
    setTimeout(() => {
      if (count > 0) throw new Error(`${count} messages did not arrive.`);
    }, 60_000);
    return () => void (--count === 0 && finish(now()));
  }

  return {
    lastArrival: (): Promise<number> => lastArrival,

    async appendRate(callers: number, ms: number): Promise<number> {
      const log = await loadLog();
      return callRate(callers, ms, (n) => log.append(payloadOf(n)));
    },

    async fillLog(count: number): Promise<void> {
      await (await loadLog()).fill(count, payloadOf);
    },

    async replay(count: number): Promise<{ rate: number; megabytes: number }> {
      const log = await loadLog();
      const startedAt = now();
      await log.replay(expectMessages(count));
      const rate = (count / ((await lastArrival) - startedAt)) * 1000;
      return { rate, megabytes: process.resourceUsage().maxRSS / 1024 };
    },

    async subscribeToKeys(keys: number, count: number): Promise<void> {
      const side = await loadKeys();
      const onMessage = expectMessages(count);
      await inLoops(1000, keys, (key) => side.subscribe(key, onMessage));
    },

    /** Gives the time at which it began. */
    async notifyKeys(keys: number, count: number): Promise<number> {
      const side = await loadKeys();
      const startedAt = now();
      await inLoops(32, count, (n) => side.notify(n % keys, payloadOf(n)));
      return startedAt;
    },

    /** Gives its port. */
    async serveSockets(): Promise<number> {
      const server = await (await import('../sides/socket-io.js')).serve(setup);
      broadcast = server.broadcast;
      return server.port;
    },

    async connectSocket(port: number, count: number): Promise<void> {
      await (await import('../sides/socket-io.js')).connect(port, expectMessages(count));
    },

    /** Gives the time at which it began. */
    async broadcast(count: number): Promise<number> {
      const startedAt = now();
      for (let n = 1; n <= count; n++) {
        broadcast(payloadOf(n));
        if (n % BURST === 0) await new Promise(setImmediate);
      }
      return startedAt;
    },
  };
}
