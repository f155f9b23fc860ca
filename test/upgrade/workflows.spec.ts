import { QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { type PodHandler, RELEASES, startReleasedPod } from './released.js';

// The same handlers run on the released pod and on this checkout. Each says what its steps do.

const ON_BOTH: Record<string, PodHandler> = {
  asleep: async (job: any, { say }) => {
    const first = await job.step(
      'first',
      () => (say('asleep first'), { key: job.idempotencyKey ?? null, $types: {}, value: 1 }),
    );
    await job.sleep('short', 1);
    await job.step('outer', () => job.step('inner', () => say('asleep inner')));
    await job.sleep('long', '1d');
    await job.step('last', () => say('asleep last'));
    await job.sleep('again', 200);
    // Format 1 had no such key.
    return first.key === null ? 'none' : first.key === job.idempotencyKey;
  },
  crashed: async (job: any, { say, hold }) => {
    await job.step('first', () => say('crashed first'));
    return Promise.all([
      job.step('cut', () => hold('cut off')),
      job.step('beside', () => (say('crashed beside'), 2)),
    ]);
  },
  caught: async (job: any, { say, library }) => {
    await job
      .step('optional', () => library.isNew || Promise.reject(new Error('no')))
      .catch(() => job.step('instead', () => say('caught instead')));
    await job.sleep('long', '1d');
    return 'done';
  },
};

const SINCE_TWO: Record<string, PodHandler> = {
  raced: async (job: any, { say }) => {
    const winner = await Promise.race([
      job.receive('never'),
      job.sleep('deadline', 1).then(() => 'late'),
    ]);
    const [child] = await job.children('all', [{ queue: 'echo', payload: 1 }]);
    await job.step(`after ${winner}`, () => say('raced after'));
    return [winner, child.state, (await job.receive('go', { timeout: '1d' })).payload];
  },
  backoff: (job: any, { say, library }) =>
    job.step(
      'call',
      () => (library.isNew ? 'up' : (say('backoff call'), Promise.reject(new Error('down')))),
      {
        maxAttempts: 2,
        backoff: () => '1d',
      },
    ),
  // Format 2 stored a caught failure if the step had attempts of its own, or a later one had a compensation.
  fallback: async (job: any, { say, library }) => {
    const card = () => (library.isNew ? say('card') : Promise.reject(new Error('declined')));
    const paid = await job
      .step('card', card, { maxAttempts: 1 })
      .catch(() => job.step('other card', card))
      .catch(() => job.step('wallet', () => 'wallet', { compensate: () => undefined }));
    await job.sleep('long', '1d');
    return paid;
  },
  renamed: async (job: any, { say, library }) => {
    await job.step(library.isNew ? 'pay' : 'charge', () => say('paid'), { compensate: () => 0 });
    await job.sleep('long', '1d');
  },
  saga: async (job: any, { say }) => {
    await job.step('a', () => 'A', { compensate: (result) => say(`undo ${result}`) });
    await job.sleep('short', 1);
    await job.step('optional', () => Promise.reject(new Error('no'))).catch(() => undefined);
    await job.children('all', [{ queue: 'echo', payload: 1 }]);
    await job.step('b', () => 'B', { compensate: (result) => say(`undo ${result}`) });
    await job.receive('go');
  },
};

test.each(RELEASES)('workflows in flight go on from format $format', async (release) => {
  const db = await createDatabase();
  const handlers = { ...ON_BOTH, ...(release.format > 1 && SINCE_TWO) };
  const old = await startReleasedPod(release, db, { lease: '2s', handlers });
  const ids: Record<string, string> = {};
  for (const name of Object.keys(handlers))
    ids[name] = (await old.call('queue.enqueue', name, {})).id;
  const resting = `select from pgqueue.job where process_id is null and run_at > now() + '1 h'
    and not exists (select from pgqueue.job where queue = 'echo')`;
  await old.message('cut off');
  await until(async () => (await db.query(resting)).length === Object.keys(ids).length - 1);
  if (ids.saga)
    await until(
      async () => (await db.query(`select from pgqueue.wait where name = 'go'`)).length === 2,
    );
  await until(async () => (await db.query(resting)).length === Object.keys(ids).length - 1);
  await until(
    async () => (await db.query(`select from pgqueue.step where name = 'beside'`)).length,
  );
  await old.kill();

  const said: string[] = [];
  const tools = {
    say: (text) => void said.push(text),
    hold: async () => 1,
    library: { isNew: true },
  };
  const { app, queue, logs } = await startApp(db, {
    providers: Object.entries(handlers).map(([name, work]) =>
      handler(name, (job) => work(job as never, tools as never)),
    ),
  });
  const admin = app.get(QueueAdmin);
  for (const name of ['asleep', 'caught', 'backoff', 'fallback'])
    if (ids[name]) await admin.retry(ids[name]);
  const results = (...names: string[]) => Promise.all(names.map((name) => queue.result(ids[name])));
  expect(await results('asleep', 'crashed', 'caught')).toEqual([
    release.format > 1 || 'none',
    [1, 2],
    'done',
  ]);
  expect(said.splice(0)).toEqual(['asleep last']);
  const { history } = await admin.getJob(ids.asleep);
  expect(history.map(({ name }) => name).filter((name) => name !== 'inner')).toEqual([
    'first',
    'short',
    'outer',
    'long',
    'last',
    'again',
  ]);
  // The older engine stored nothing of a caught failure, so that step is tried once more.
  expect(logs.filter((line) => /is held|before the stored/.test(line))).toEqual([
    expect.stringMatching(/"caught" starts "optional" before the stored "instead"/),
  ]);
  if (!ids.saga) return;

  await queue.sendTo(ids.raced, 'go', 7);
  expect(await results('raced', 'backoff', 'fallback')).toEqual([
    ['late', 'completed', 7],
    'up',
    'wallet',
  ]);
  await admin.retry(ids.renamed);
  expect(await until(async () => (await admin.getJob(ids.renamed)).held)).toMatchObject({
    stored: 'charge',
    called: 'pay',
  });
  await admin.cancel(ids.saga);
  await until(async () => (await admin.getJob(ids.saga)).compensation.state === 'completed');
  expect(said).toEqual(['undo B', 'undo A']);
});

test('a step that an old pod is running during the upgrade is not repeated', async () => {
  const db = await createDatabase();
  const work: PodHandler = async (job: any, { hold }) => {
    const where = await job.step('charge', () => hold('charging').then(() => 'old pod'));
    await job.sleep('nap', 1);
    return where;
  };
  const old = await startReleasedPod(
    RELEASES.find(({ format }) => format === 2),
    db,
    { handlers: { work } },
  );
  const { id } = await old.call('queue.enqueue', 'work', {});
  await old.message('charging');
  const tools = { hold: () => Promise.reject(new Error('repeated')) };
  const { queue } = await startApp(db, {
    providers: [handler('work', (job) => work(job as never, tools as never))],
  });
  await old.call('held.release');
  expect(await queue.result(id)).toBe('old pod');
  await old.kill();
});
