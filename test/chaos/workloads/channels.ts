import { defineChannel, Notifier } from 'nestjs-pg-queue';
import { groupBy, type History } from '../ledger/history.js';
import type { Workload } from './workload.js';

const Feed = defineChannel<string>('feed', { keepFor: '1d' }).for('orders');

/** An event that a reader got, and the id of its event before. A gap has no call. */
interface Reading {
  after: string;
  id: string;
  call?: string;
}

function readings(history: History): Reading[] {
  return Array.from(history.notes('stored').values(), ({ value }) => value as Reading);
}

/** Each call sends a message beside its job, and every process reads the channel from its start. */
export const stored: Workload = {
  queue: 'stored',
  everyMs: () => 100,
  produce: (producer) => {
    const { app, queue } = producer.app;
    const offer = (): Promise<unknown> =>
      producer.offer({
        queue: 'stored',
        async send([payload], manager) {
          await app.get(Notifier).notify(Feed, payload!.call, { manager });
          return [await queue.enqueue('stored', payload, { manager })];
        },
      });
    return Promise.all([offer(), offer()]);
  },
  follow({ app }, ledger) {
    let [after, count] = ['start', 0];
    app
      .get(Notifier)
      .listen(Feed, { after })
      .subscribe((event) => {
        const call = event.type === 'message' ? event.payload : undefined;
        ledger.note('stored', `${process.pid}/${count++}`, { after, id: event.id, call });
        after = event.id;
      });
  },
  invariants: {
    'all readers of a stored channel see one order with no hole': (history, expect) => {
      for (const next of groupBy(readings(history), ({ after }) => after)) {
        const { id, call } = next[0]!;
        const isSame = next.every((each) => each.id === id && each.call === call);
        expect(call !== undefined && isSame, next.slice(0, 5));
      }
    },
    'a stored channel has each committed message once, and no rolled-back one': (
      history,
      expect,
    ) => {
      const byCall = groupBy(readings(history), ({ call }) => call);
      const counts = new Map(
        byCall.map((all) => [all[0]!.call, new Set(all.map(({ id }) => id)).size]),
      );
      for (const call of history.calls.values()) {
        if (call.queue !== 'stored') continue;
        const count = counts.get(call.call) ?? 0;
        // Outside a transaction, the message can be stored although the enqueue then fails.
        const most = call.outcome === 'absent' && call.inTransaction ? 0 : 1;
        expect(count <= most && (count === 1 || call.outcome !== 'committed'), { count, call });
      }
    },
  },
};
