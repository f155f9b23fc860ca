import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { Batcher } from './batcher.js';

const MAX_WEIGHT = 10;
const total = (items) => items.reduce((sum, item) => sum + item.weight, 0);
const step = fc.record({
  action: fc.constantFrom('add', 'add', 'add', 'finish', 'turn'),
  n: fc.nat(MAX_WEIGHT + 2),
});

test('every item is sent once and in order, within the limits and without waiting', async () => {
  const steps = fc.array(step, { maxLength: 60, size: 'max' });
  const property = fc.asyncProperty(steps, async (steps) => {
    const [added, batches, inFlight] = [[], [], []];
    const batcher = new Batcher({
      maxWeight: MAX_WEIGHT,
      weigh: (item) => item.weight,
      send(items) {
        batches.push(items);
        return new Promise((finish) => inFlight.push({ items, finish }));
      },
    });
    const settle = async () => {
      await turn();
      await turn();
      const waiting = added.slice(batches.flat().length);
      expect(inFlight.length).toBeLessThanOrEqual(1);
      if (waiting.length > 0) expect(inFlight).toHaveLength(1);
      expect(batcher.backlog).toBe(total(waiting) + total(inFlight.flatMap(({ items }) => items)));
    };
    for (const { action, n } of steps) {
      if (action === 'add') batcher.add((added[added.length] = { id: added.length, weight: n }));
      else if (action === 'finish') inFlight.pop()?.finish();
      else await settle();
    }

    let idle = false;
    void batcher.idle().then(() => (idle = true));
    for (await settle(); inFlight.length > 0; await settle()) {
      expect(idle).toBe(false);
      inFlight.pop().finish();
    }
    expect(idle).toBe(true);
    expect(batches.flat()).toEqual(added);
    expect(
      batches.filter(
        (items) => items.length !== 1 && !(total(items) <= MAX_WEIGHT && items.length > 0),
      ),
    ).toEqual([]);
  });
  await fc.assert(property, { seed: 20270101, numRuns: 300 });
});

test("items added together share a batch, outside their caller's async context", async () => {
  const storage = new AsyncLocalStorage();
  const sent = [];
  const send = async (items) => void sent.push([items, storage.getStore()]);
  const batcher = new Batcher({ maxWeight: 2, weigh: () => 1, send });
  storage.run('caller', () => [1, 2, 3].forEach((item) => batcher.add(item)));
  await batcher.idle();
  expect(sent).toEqual([
    [[1, 2], undefined],
    [[3], undefined],
  ]);
});
