import fc from 'fast-check';
import { PermanentError } from 'nestjs-pg-queue';
import { eventually, times, until } from '../support/index.js';
import { begin, startFleet } from './flow-control-harness.js';
import { isLive, QueueModel } from './flow-control-model.js';

const RUNS = Number(process.env.MODEL_RUNS ?? 15);
const SEED = Number(process.env.MODEL_SEED ?? 5);
const HOUR = '1h';

const settings = times(RUNS, (i) => ({
  concurrency: 200,
  maxAttempts: 100,
  groupRateLimit: i % 3 === 2 ? { max: 6, per: HOUR } : undefined,
}));
const fleet = await startFleet(Object.fromEntries(settings.map((given, i) => [`q${i}`, given])));
const { client, workers, admin } = fleet;

const maybe = (...values) => fc.constantFrom(undefined, ...values);
const key = fc.constantFrom('x', 'y');
const group = maybe('a', 'b');
const orderingKey = maybe('k', 'l');
const job = fc.oneof(
  fc.record({ group, orderingKey }),
  fc.record({ group, orderingKey, unique: key }),
  fc.record({ group, orderingKey, throttle: fc.record({ key, window: fc.constant(HOUR) }) }),
  fc.record({ group, debounce: fc.record({ key, wait: fc.constant(0) }) }),
);
const op = (weight, type, fields) => ({
  weight,
  arbitrary: fc.record({ type: fc.constant(type), ...fields }),
});
const limit = fc.constantFrom(1, 2, 4, null);
const operation = fc.oneof(
  op(5, 'enqueue', {
    jobs: fc.array(job, { minLength: 1, maxLength: 5 }),
    via: fc.constantFrom('shared', 'bulk', 'commit', 'rollback'),
    app: fc.nat(2),
  }),
  op(6, 'end', { pick: fc.nat(), how: fc.constantFrom('completed', 'dead', 'failed', 'snoozed') }),
  op(2, 'cancel', { pick: fc.nat() }),
  op(1, 'pause', { group }),
  op(2, 'resume', { group }),
  op(2, 'setLimits', { limits: fc.record({ globalConcurrency: limit, groupConcurrency: limit }) }),
);

const ENDINGS = {
  completed: () => undefined,
  dead: () => Promise.reject(new PermanentError('no')),
  failed: () => Promise.reject(new Error('again')),
  snoozed: (running) => running.snooze(0),
};

/** Applies each operation to a real queue and to the model, and compares the two once at rest. */
class Trial {
  readonly model = new QueueModel();
  private readonly runs;
  private startsSeen = 0;
  private nextPayload = 0;

  constructor(private readonly name) {
    this.runs = fleet.runs[name];
  }

  async enqueue({ jobs, via, app }) {
    const sender = [client, ...workers][app];
    const list = jobs.map((options) => ({ ...options, payload: this.nextPayload++ }));
    const open = via === 'commit' || via === 'rollback' ? await begin(sender) : undefined;
    // One at a time and at rest in between, since a claim may come between two statements.
    for (const part of via === 'shared' ? list.map((one) => [one]) : [list]) {
      const [{ payload, ...options }] = part;
      const results = await (via === 'shared'
        ? Promise.all([sender.queue.enqueue(this.name, payload, options)])
        : sender.queue.enqueueMany(this.name, part, { manager: open?.manager }));
      await open?.end(via);
      if (via === 'rollback') return;
      expect(results).toEqual(
        part.map((given, i) => this.model.enqueue(results[i].id, given.payload, given)),
      );
      await this.settle();
    }
  }

  async end({ pick, how }) {
    const run = [...this.runs.running][pick % this.runs.running.size];
    if (!run) return;
    const ended = this.model.jobs.find(({ id }) => id === run.job.id);
    ended.state = how === 'failed' || how === 'snoozed' ? 'waiting' : how;
    if (how === 'snoozed') ended.attempt--;
    run.end(ENDINGS[how]);
  }

  async cancel({ pick }) {
    const live = this.model.jobs.filter(isLive);
    const chosen = live[pick % live.length];
    if (!chosen) return;
    const run = [...this.runs.running].find((other) => other.job.id === chosen.id);
    chosen.state = 'cancelled';
    await admin.cancel(chosen.id);
    if (run) await until(() => run.job.signal.aborted, { interval: 2 });
    run?.end();
  }

  async pause(given) {
    this.model.paused.add(given.group);
    await admin.pause(this.name, given.group ? { group: given.group } : {});
  }

  async resume(given) {
    this.model.paused.delete(given.group);
    await admin.resume(this.name, given.group ? { group: given.group } : {});
  }

  async setLimits({ limits }) {
    for (const [name, value] of Object.entries(limits)) this.model[name] = value ?? Infinity;
    await admin.setLimits(this.name, { ...limits });
  }

  /** Every start is one that the model allows, and they go on until it allows none. */
  async settle() {
    const { model, runs } = this;
    while (runs.started[this.startsSeen] || model.jobs.some((one) => model.mayStart(one))) {
      const { id, payload, attempt } = (await runs.nth(++this.startsSeen)).job;
      const started = model.jobs.find((one) => one.id === id);
      expect({ ...started, mayStart: started && model.mayStart(started) }).toMatchObject({
        mayStart: true,
        payload,
        attempt: attempt - 1,
      });
      model.start(started);
    }
    const expected = model.jobs.map((one) => one.state).join();
    const actual = async () =>
      (await fleet.states(this.name)).join().replace(/ready|blocked|scheduled/g, 'waiting');
    await eventually(async () => expect(await actual()).toBe(expected), { interval: 2 });
  }
}

test('keys, order, groups, limits, pauses and cancels combine as in the model', async () => {
  let number = 0;
  const operations = fc.array(operation, { minLength: 25, maxLength: 40 });
  const property = fc.asyncProperty(operations, async (list) => {
    const trial = new Trial(`q${number}`);
    trial.model.startsPerGroup = settings[number].groupRateLimit?.max ?? Infinity;
    for (const next of list) {
      await trial[next.type](next);
      await trial.settle();
    }
    fleet.runs[`q${number++}`].open();
  });
  // Each run has a queue of its own, which leaves none for shrinking.
  await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
}, 200_000);
