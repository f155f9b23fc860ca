// The rule: from where it began, a reader gets each committed message of its key once and in the
// channel's order. It skips some only across a gap, and gets a gap only if something has expired.
import fc from 'fast-check';
import { defineChannel } from 'nestjs-pg-queue';
import { createDatabase, until } from '../support/index.js';
import { startPod } from './stored-channels-harness.js';

const db = await createDatabase();
const pods = [await startPod(db, { pollInterval: '1h' }), await startPod(db, { listener: false })];
const KEYS = ['a', 'b'];
const ACTIONS = [
  'send',
  'send',
  'send',
  'hold',
  'hold',
  'commit',
  'rollBack',
  'subscribe',
  'listen',
  'fromStart',
  'drop',
  'resume',
  'prune',
] as const;
const operation = fc.record({
  action: fc.constantFrom(...ACTIONS),
  pod: fc.constantFrom(0, 1),
  key: fc.constantFrom(...KEYS),
  pick: fc.nat(5),
});
let runs = 0;

async function play(operations) {
  const channel = defineChannel<number>(`random_${++runs}`, { keepFor: '1h' });
  /** By key, in the order of the commits. */
  const committed: Record<string, number[]> = { a: [], b: [] };
  const transactions = [];
  const readers = [];
  let last = 0;
  let hasPruned = false;

  const note = (reader) => (event) => {
    reader.after = event.id;
    reader.seen.push(event.type === 'gap' ? 'gap' : event.payload);
  };
  async function connect(reader, { notifier }) {
    const { key, after } = reader;
    reader.subscription = await notifier.subscribe(channel.for(key), note(reader), { after });
  }
  async function end(transaction, commits: boolean) {
    const { runner, held } = transaction;
    transactions.splice(transactions.indexOf(transaction), 1);
    await (commits ? runner.commitTransaction() : runner.rollbackTransaction());
    await runner.release();
    if (commits) for (const [key, n] of held) committed[key].push(n);
  }

  for (const { action, pod: index, key, pick } of operations) {
    const pod = pods[index];
    const chosen = readers[pick % readers.length];
    if (action === 'send') {
      const batch = Array.from({ length: 1 + (pick % 3) }, () => ++last);
      await Promise.all(batch.map((n) => pod.notifier.notify(channel.for(key), n)));
      committed[key].push(...batch);
    } else if (action === 'hold') {
      if (!transactions[pick % 3]) {
        const runner = pod.dataSource.createQueryRunner();
        await runner.startTransaction();
        transactions.push({ pod, runner, held: [] });
      }
      const { pod: own, runner, held } = transactions[pick % 3] ?? transactions.at(-1);
      await own.notifier.notify(channel.for(key), ++last, { manager: runner.manager });
      held.push([key, last]);
    } else if (action === 'commit' || action === 'rollBack') {
      const transaction = transactions[pick % transactions.length];
      if (transaction) await end(transaction, action === 'commit');
    } else if (action === 'subscribe' || action === 'fromStart') {
      const isNew = action === 'subscribe';
      const reader = {
        key,
        seen: [],
        from: isNew ? committed[key].length : 0,
        after: isNew ? undefined : 'start',
      };
      await connect(reader, pod);
      readers.push(reader);
    } else if (action === 'listen') {
      // It is not awaited, so it races the operations that follow.
      const reader = { key, seen: [], from: committed[key].length, mayBeEarly: true };
      const subscription = pod.notifier.listen(channel.for(key)).subscribe(note(reader));
      readers.push(Object.assign(reader, { subscription }));
    } else if (action === 'drop' && chosen?.after) {
      chosen.subscription?.unsubscribe();
      chosen.subscription = undefined;
    } else if (action === 'resume' && chosen && !chosen.subscription) {
      await connect(chosen, pod);
    } else if (action === 'prune') {
      hasPruned = true;
      await db.query(
        `update pgqueue.channel_segment set expires_at = now() where channel = $1 and payloads is not null`,
        [channel.name],
      );
      await db.query('select pgqueue.prune_segments(null, now())');
    }
  }

  while (transactions.length > 0) await end(transactions[0], true);
  for (const reader of readers) if (!reader.subscription) await connect(reader, pods[0]);
  for (const key of KEYS) {
    await pods[1].notifier.notify(channel.for(key), ++last);
    committed[key].push(last);
  }
  try {
    for (const { key, seen, from, mayBeEarly } of readers) {
      const all = committed[key];
      await until(() => seen.includes(all.at(-1)), { timeout: 10_000 });
      let next = from;
      for (const [index, event] of seen.entries()) {
        if (event === 'gap') {
          expect(hasPruned).toBe(true);
          continue;
        }
        const place = all.indexOf(event);
        const isFirst = next === from && seen.slice(0, index).every((one) => one === 'gap');
        const isEarly = mayBeEarly && isFirst && place >= 0 && place < from;
        const isAfterGap = seen[index - 1] === 'gap' && place > next;
        if (!isEarly && !isAfterGap)
          expect({ seen, all, place }).toEqual({ seen, all, place: next });
        next = place + 1;
      }
    }
  } finally {
    for (const { subscription } of readers) subscription.unsubscribe();
  }
}

test('a reader gets every message in order, or a gap', async () => {
  const { SEED = 7, RUNS = 25 } = process.env;
  await fc.assert(
    fc.asyncProperty(fc.array(operation, { minLength: 10, maxLength: 40, size: 'max' }), play),
    {
      seed: Number(SEED),
      numRuns: Number(RUNS),
      endOnFailure: true,
    },
  );
}, 600_000);
