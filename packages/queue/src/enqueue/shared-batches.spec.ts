import { setImmediate as nextTurn } from 'node:timers/promises';
import { jest } from '@jest/globals';
import fc from 'fast-check';
import { statementError } from '../store/pool/database-errors.js';
import { KeyHeld } from './job-sender.js';
import { SharedBatches } from './shared-batches.js';

const draftOf = (number, key?) => ({
  queue: 'q',
  json: String(number),
  options: key && { dedupe_key: `d${key}` },
  schema: undefined,
});

/** Takes or refuses each statement whole, as Postgres does. */
class FakeDatabase {
  readonly stored = [];
  readonly heldKeys = new Set();
  readonly bad = new Set();
  losesNextReply = false;
  inFlight = 0;
  mostInFlight = 0;

  async send(drafts) {
    this.mostInFlight = Math.max(this.mostInFlight, ++this.inFlight);
    await nextTurn();
    this.inFlight--;
    const numbers = drafts.map((draft) => Number(draft.json));
    if (drafts.some(({ options }) => this.heldKeys.has(options?.dedupe_key.slice(1)))) {
      throw new KeyHeld();
    }
    if (numbers.some((number) => this.bad.has(number))) {
      throw statementError({ severity: 'ERROR', code: '22P05', message: 'untranslatable' });
    }
    this.stored.push(...numbers);
    if (this.losesNextReply) {
      this.losesNextReply = false;
      throw statementError(new Error('Connection terminated'));
    }
    return numbers.map((number) => ({ id: String(number), duplicate: false }));
  }
}

const key = fc.constantFrom('a', 'b', 'c', 'd');
const step = fc.oneof(
  {
    weight: 12,
    arbitrary: fc.record({
      type: fc.constant('enqueue'),
      key: fc.option(key, { nil: undefined, freq: 3 }),
      isBad: fc.nat(7).map((n) => n === 0),
    }),
  },
  { weight: 2, arbitrary: fc.record({ type: fc.constantFrom('hold', 'release'), key }) },
  { weight: 3, arbitrary: fc.record({ type: fc.constant('wait'), turns: fc.nat(6) }) },
  { weight: 1, arbitrary: fc.record({ type: fc.constant('loseReply') }) },
);

test('each call gets its own answer, at most one job, and its place in its key', async () => {
  const property = fc.asyncProperty(fc.array(step, { size: 'large' }), async (steps) => {
    const database = new FakeDatabase();
    const batches = new SharedBatches(database);
    const calls = [];
    for (const [number, next] of steps.entries()) {
      if (next.type === 'hold') database.heldKeys.add(next.key);
      else if (next.type === 'release') database.heldKeys.delete(next.key);
      else if (next.type === 'loseReply') database.losesNextReply = true;
      else if (next.type === 'wait') for (let i = 0; i < next.turns; i++) await nextTurn();
      else {
        if (next.isBad) database.bad.add(number);
        const answer = batches.add(draftOf(number, next.key)).then(
          ({ id }) => id,
          ({ code }) => code,
        );
        calls.push({ ...next, number, answer });
      }
    }

    // These end although other keys are never released.
    await Promise.all(calls.filter((c) => !database.heldKeys.has(c.key)).map((c) => c.answer));
    database.heldKeys.clear();
    await batches.idle();

    for (const lane of [undefined, 'a', 'b', 'c', 'd']) {
      const good = calls.filter((c) => c.key === lane && !c.isBad).map((c) => c.number);
      expect(database.stored.filter((number) => steps[number].key === lane)).toEqual(good);
    }
    for (const { number, isBad, answer } of calls) {
      const allowed = isBad ? ['DATABASE_ERROR'] : [String(number), 'OUTCOME_UNKNOWN'];
      expect(allowed).toContain(await answer);
    }
    expect(database.mostInFlight).toBeLessThanOrEqual(3);
  });
  await fc.assert(property, { seed: 5, numRuns: 60 });
});

test('calls made together share one statement', async () => {
  const database = new FakeDatabase();
  const send = jest.spyOn(database, 'send');
  const batches = new SharedBatches(database);
  await Promise.all(Array.from({ length: 500 }, (_, number) => batches.add(draftOf(number))));
  expect(send).toHaveBeenCalledTimes(1);
});

test('a call gives up on a held key after its own 30 s', async () => {
  const database = new FakeDatabase();
  const batches = new SharedBatches(database);
  const now = jest.spyOn(performance, 'now').mockReturnValue(0);
  database.heldKeys.add('a');
  // A call for another key returns only once those before it have been set aside.
  const early = batches.add(draftOf(1, 'a'));
  await batches.add(draftOf(2, 'b'));
  await nextTurn();
  now.mockReturnValue(20_000);
  const late = batches.add(draftOf(3, 'a'));
  await batches.add(draftOf(4, 'b'));

  now.mockReturnValue(31_000);
  await expect(early).rejects.toThrow(/held this job's key for 30 s.*\{ manager \}/);
  database.heldKeys.clear();
  await expect(late).resolves.toEqual({ id: '3', duplicate: false });
  now.mockRestore();
});

test('the backlog is bounded, and frees up as calls end', async () => {
  const batches = new SharedBatches({ send: async () => [{ id: '1', duplicate: false }] });
  const draft = { ...draftOf(1), json: '0'.repeat(16 * 2 ** 20) };
  const calls = await Promise.allSettled(Array.from({ length: 34 }, () => batches.add(draft)));
  expect(calls.slice(31).map((call) => call.reason?.code)).toEqual([
    undefined,
    'BACKLOG_FULL',
    'BACKLOG_FULL',
  ]);
  await expect(batches.add(draft)).resolves.toEqual({ id: '1', duplicate: false });
});
