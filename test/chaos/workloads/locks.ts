import { setTimeout as sleep } from 'node:timers/promises';
import { Locks } from 'nestjs-pg-queue';
import { groupBy, type History, pairs } from '../ledger/history.js';
import { now } from '../ledger/ledger.js';
import type { Workload } from './workload.js';

/** A call whose work began. Tokens are microseconds, which a number holds. */
interface Hold {
  key: string;
  token: number;
  askedAt: number;
}

/** Each key's holds, in the order of their tokens. */
function holdsByKey(history: History) {
  const ends = history.notes('unlock');
  const holds = Array.from(history.notes('lock'), ([call, { value, at, process }]) => ({
    ...(value as Hold),
    process,
    beganAt: at,
    endedAt: ends.get(call)?.at ?? Infinity,
  }));
  return groupBy(holds, ({ key }) => key).map((all) => all.sort((a, b) => a.token - b.token));
}

/** It has no jobs. Every process asks for one of two locks, again and again, and ignores its signal. */
export const locks: Workload = {
  queue: 'locks',
  follow({ app }, ledger) {
    const loop = async (): Promise<void> => {
      for (let count = 0; ; count++) {
        const [call, key, askedAt] = [`${process.pid}/${count}`, `key ${count % 2}`, now()];
        const work = async ({ token }: { token: bigint }): Promise<void> => {
          ledger.note('lock', call, { key, token: Number(token), askedAt } satisfies Hold);
          await sleep(60);
          ledger.note('unlock', call);
        };
        // Faults make calls fail, and a call that did not run has promised nothing.
        await app
          .get(Locks)
          .run(key, work, { wait: 2000 })
          .catch(() => undefined);
        await sleep(100, undefined, { ref: false });
      }
    };
    void loop();
  },
  invariants: {
    // A guarded write takes only the greatest token that it has seen, so it then never takes two holders'.
    'no two holders of a lock have one token, and a later call has a greater one': (
      history,
      expect,
    ) => {
      for (const holds of holdsByKey(history))
        for (const [lower, higher] of pairs(holds))
          expect(lower.token < higher.token && lower.askedAt < higher.beganAt, [lower, higher]);
    },
    'a lock passes on only when its work has ended, or its process has been lost': (
      history,
      expect,
    ) => {
      for (const holds of holdsByKey(history)) {
        for (const [hold, next] of pairs(holds)) {
          const faults = history.faultsOn(hold.process, hold.askedAt, next.beganAt);
          expect(hold.endedAt <= next.beganAt || faults.some((fault) => fault.dispossesses), [
            hold,
            next,
          ]);
        }
      }
    },
  },
};
