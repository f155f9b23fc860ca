import { jest } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { type Job, PermanentError, QueueAdmin, ScheduleService } from 'nestjs-pg-queue';
import { createDashboardHandler, dashboardSources } from 'nestjs-pg-queue/dashboard';
import { QueueEngine } from '@pg-queue/queue';
import { callDashboard } from '../support/dashboard-app.js';
import { createDatabase, disposable, gate, times, until } from '../support/index.js';
import { handler, jobReaches, startApp } from '../support/nest-app.js';

let isMended = false;
const db = await createDatabase();
const { app, queue } = await startApp(db, {
  providers: [
    handler('fail', (job: Job<string>) => Promise.reject(new PermanentError(job.payload))),
    handler('pay', async (job: Job<{ user: { Card: string } }>) => {
      job.progress({ card: 'secret-progress' });
      await job.step('charge', () => [{ card: 'secret-step' }]);
      if (job.payload.user)
        throw new PermanentError(`${job.payload.user.Card} or secret-step was declined`);
      return { card: 'secret-result' };
    }),
    handler('payout', async (job: Job) => {
      if (job.payload === 'wrong' && !isMended) throw new PermanentError('wrong');
      await job.sleep('cooling off', '3d');
    }),
    handler('trip', async (job: Job<number>) => {
      await job.step('charge', () => 1, { compensate: () => undefined });
      await job.children(
        'legs',
        times(job.payload, (payload) => ({ queue: 'leg', payload })),
      );
    }),
    handler('parcel', (job: Job) => Promise.all([job.receive('picked-up'), job.receive('paid')])),
    handler('refund', async (job: Job) => {
      const compensate = ({ card }): never => {
        throw new PermanentError(`cannot refund ${card}`);
      };
      await job.step('charge', () => ({ card: 'secret-step' }), { compensate });
      throw new PermanentError('sold out');
    }),
  ],
});
const admin = app.get(QueueAdmin);

async function serve(options = {}) {
  const sources = dashboardSources(app.get(QueueEngine).database);
  const handle = createDashboardHandler(sources, { authorize: () => true, ...options });
  const server = createServer(handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  disposable(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/`;
  return { sources, url, call: (call, input?) => callDashboard(url, call, input) };
}

test('the handler without Nest needs authorize, and obeys it', async () => {
  await expect(serve({ authorize: undefined })).rejects.toThrow('authorize must be set');
  const { call } = await serve({ authorize: () => false });
  expect((await call('GET queues')).status).toBe(403);
});

test('viewers share one read', async () => {
  const authorize = jest.fn(() => true);
  const { sources, call } = await serve({ authorize });
  const answer = gate<never[]>();
  const queues = jest.spyOn(sources.insights, 'queues').mockReturnValue(answer);
  const viewers = Promise.all(times(5, () => call('GET queues')));
  await until(() => authorize.mock.calls.length === 5);
  answer.open([]);
  expect((await viewers).map(({ body }) => body)).toEqual([[], [], [], [], []]);
  expect(queues).toHaveBeenCalledTimes(1);
});

test('an unexpected error is logged and not shown', async () => {
  const logger = { error: jest.fn() };
  const { sources, call } = await serve({ logger });
  jest.spyOn(sources.insights, 'queues').mockRejectedValue(new Error('quotes a payload'));
  const { status, text } = await call('GET queues');
  expect([status, text.includes('payload')]).toEqual([500, false]);
  expect(logger.error).toHaveBeenCalledWith('A dashboard request failed: quotes a payload');
});

test('dead jobs are grouped by error, and an action takes one group only', async () => {
  const { call } = await serve();
  const messages = [...Array(600).keys()].map(
    (n) => `HTTP 500 for ord_${1000 + n} of ${randomUUID()} (a${n}@shop.test)`,
  );
  messages.push(...Array(2).fill(messages[0].replace('500', '404')), 'gone');
  await queue.enqueueMany(
    'fail',
    messages.map((payload) => ({ payload })),
  );
  await until(async () => (await admin.stats('fail')).dead === 603);

  // A request reads for a bounded time, so a slow machine needs several.
  const groups = [];
  let from;
  do {
    const known = groups.map((group) => group.sampleId);
    const { body } = await call('GET dead', { queue: 'fail', from, known });
    expect(body.complete).toBe(true);
    for (const found of body.groups) {
      const group = groups.find(({ sampleId }) => sampleId === found.like);
      if (group) group.count += found.count;
      else groups.push(found);
    }
    from = body.next;
  } while (from);
  expect(groups.map(({ message, count, varies }) => [message, count, varies])).toEqual([
    [messages[599], 600, true],
    [messages[600], 2, false],
    ['gone', 1, false],
  ]);
  const errorOf = `${groups[0].sampleId}@${groups[0].sampleAt}`;
  const { text } = await call('POST deleteMany', { queue: 'fail', state: 'dead', errorOf });
  expect(text).toMatch(/^(\{"changed":\d+\}\n){2,}\{"done":\{"changed":600,"passedOver":\{\}\}\}$/);
  expect((await admin.stats('fail')).dead).toBe(3);
});

test('a flow has its edges and states, and a process its queues', async () => {
  const { call } = await serve();
  const ids = await queue.enqueueFlow({
    first: { queue: 'pay', payload: {}, keepFor: 0 },
    second: { queue: 'fail', payload: 'no', after: ['first'] },
    third: { queue: 'pay', payload: {}, after: ['first', 'second'] },
  });
  await jobReaches(admin, ids.second, 'dead');
  const { flowId } = await admin.getJob(ids.second);
  const { nodes } = (await call('GET flow', { id: flowId })).body;
  expect(nodes.map(({ name, state, after }) => [name, state, after.sort()])).toEqual([
    ['first', 'completed', []],
    ['second', 'dead', [ids.first]],
    ['third', 'blocked', [ids.first, ids.second].sort()],
  ]);
  expect((await call('GET processes')).body).toMatchObject([
    { pid: process.pid, queues: ['fail', 'parcel', 'pay', 'payout', 'refund', 'trip'], running: 0 },
  ]);
});

describe('redaction', () => {
  const ids: string[] = [];

  beforeAll(async () => {
    const payload = { user: { Card: 'secret-payload' }, order: 'plain' };
    ids.push((await queue.enqueue('pay', payload, { meta: { card: 'secret-meta' } })).id);
    ids.push((await queue.enqueue('pay', {})).id);
    await app
      .get(ScheduleService)
      .upsert('yearly', { queue: 'other', cron: '0 0 29 2 *', payload });
    await jobReaches(admin, ids[0], 'dead');
    await jobReaches(admin, ids[1], 'completed');
  });

  async function everything(call) {
    const reads = [
      ['GET jobs'],
      ['GET dead'],
      ['GET schedules'],
      ...ids.map((id) => ['GET job', { id }]),
    ];
    const answers = await Promise.all(reads.map((read) => call(...read)));
    expect(answers.map(({ status }) => status)).toEqual(reads.map(() => 200));
    return answers.map(({ text }) => text).join();
  }

  test('without it, every part is shown', async () => {
    const shown = await everything((await serve()).call);
    expect([...new Set(shown.match(/secret-\w+/g))].sort()).toEqual(
      ['meta', 'payload', 'progress', 'result', 'step'].map((part) => `secret-${part}`),
    );
  });

  test.each([
    ['true', true],
    ['a list of keys', ['CARD']],
    ['a function', (value) => JSON.parse(JSON.stringify(value).replace(/secret-\w+/g, '*'))],
    ['a function that returns nothing', () => undefined],
    ['a function that throws', (value) => value.not.there],
    ['an async function that throws', async (value) => value.not.there],
  ])('%s hides them from pages, searches and counts', async (_, redact) => {
    const { call } = await serve({ redact });
    expect(await everything(call)).not.toContain('secret');
    expect((await call('GET jobs', { text: 'secret' })).body.jobs).toEqual([]);
    const selection = { queue: 'pay', state: 'dead', text: 'secret' };
    expect((await call('POST retryMany', selection)).status).toBe(400);
  });

  test('what is left can be read and searched', async () => {
    const { call } = await serve({ redact: ['card'] });
    expect((await call('GET job', { id: ids[0] })).body).toMatchObject({
      payload: { user: { Card: '[redacted]' }, order: 'plain' },
      errors: [{ attempt: 1, message: '[redacted] or [redacted] was declined' }],
    });
    const found = await call('GET jobs', { queue: 'pay', text: 'PLAIN' });
    expect(found.body.jobs).toMatchObject([{ id: ids[0] }]);
  });

  test.each(['user.card', '*.card'])('the path %s hides its last key', async (path) => {
    const { call } = await serve({ redact: [path] });
    expect(await everything(call)).not.toContain('secret');
  });

  test("a value is hidden where a SQL reader's error was cut short", async () => {
    const card = 'secret'.repeat(500);
    const { id } = await queue.enqueue('by-reader', { card });
    await db.query(
      `select pgqueue.fail_job(receipt, $1, '1h') from pgqueue.read_jobs('by-reader')`,
      [`Bad ${card}`],
    );
    const { body } = await (await serve({ redact: ['card'] })).call('GET job', { id });
    expect(body.errors).toMatchObject([{ message: 'Bad [redacted]…' }]);
  });

  test('a function chooses by part and queue', async () => {
    const redact = (value, { part, queue }) => (part === 'result' ? `of ${queue}` : value);
    const { body } = await (await serve({ redact })).call('GET job', { id: ids[1] });
    expect(body).toMatchObject({ result: 'of pay', progress: { card: 'secret-progress' } });
  });

  test('a compensation’s error does not give away the step that it undoes', async () => {
    const { id } = await queue.enqueue('refund', {});
    await until(async () => (await admin.getJob(id))?.compensation?.state === 'dead');
    const { jobId } = (await admin.getJob(id)).compensation;
    const { call } = await serve({ redact: ['card'] });
    for (const read of [
      ['GET job', { id }],
      ['GET job', { id: jobId }],
      ['GET jobs', { queue: 'refund' }],
      ['GET dead', { queue: 'refund' }],
    ]) {
      const { text } = await call(...read);
      expect(text).toContain('cannot refund [redacted]');
      expect(text).not.toContain('secret');
    }
  });
});

describe.each(['update', 'unique.replace'])('after %s has replaced a payload', (how) => {
  test('a list of keys hides what was written before, and masks what comes after', async () => {
    const name = `replaced-by-${how}`;
    const { id } = await queue.enqueue(name, { card: 'secret-old' }, { unique: 'k' });
    let position = 0;
    async function fail(message: string, permanent: boolean) {
      const line = { id, process: 1, ticket: 1, position: ++position, attempt: 1, ageMs: 0 };
      const lines = JSON.stringify([{ ...line, message: JSON.stringify(message) }]);
      await db.query('select pgqueue.save_log_lines($1, 10)', [lines]);
      await db.query(
        `select pgqueue.fail_job(receipt, $2, '1h', permanent => $3) from pgqueue.read_jobs($1)`,
        [name, message, permanent],
      );
    }
    await fail('Bad secret-old', how === 'update');
    const payload = { card: 'secret-new' };
    if (how === 'update') await admin.update(id, { payload });
    else await queue.enqueue(name, payload, { unique: { key: 'k', replace: true } });

    const { call } = await serve({ redact: ['card'] });
    for (const read of ['GET jobs', 'GET dead'])
      expect((await call(read, { queue: name })).text).not.toContain('secret');
    expect((await call('GET jobs', { queue: name, text: 'secret-old' })).body.jobs).toEqual([]);

    await admin.retry(id);
    await fail('Bad secret-new', true);
    const { text, body } = await call('GET job', { id });
    const shown = [{ message: expect.stringContaining('replaced') }, { message: 'Bad [redacted]' }];
    expect(body).toMatchObject({ errors: shown, log: shown });
    expect(text).not.toContain('secret');
    expect((await (await serve()).call('GET job', { id })).text).toContain('Bad secret-old');

    await admin.delete(id);
    expect(await db.query('select from pgqueue.replaced_payload where job_id = $1', [id])).toEqual(
      [],
    );
  });
});

describe('on call', () => {
  let call, url;
  beforeAll(async () => ({ call, url } = await serve()));

  const type = async (name: string, input: object, body: string) => {
    const query = new URLSearchParams({ call: name, input: JSON.stringify(input) });
    const init = { method: 'POST', headers: { 'x-pg-queue': '1' }, body };
    return (await fetch(`${url}?${query}`, init)).json();
  };
  const seen = async (id: string) => ({ id, stamp: (await admin.getJob(id)).stamp });
  const killAll = (name: string, error: object) =>
    db
      .query(
        `with failed as materialized (
         select id, pgqueue.fail_job(receipt, 'x', permanent => true) from pgqueue.read_jobs($1, '1h', 1000)
       ) select array_agg(id) as ids from failed`,
        [name],
      )
      .then(([{ ids }]) =>
        db.query(
          `update pgqueue.ended_job set errors = jsonb_build_array(errors -> 0 || $2::jsonb || jsonb_build_object(
           'message', replace($2::jsonb ->> 'message', 'N', payload::text)
         )) where id = any ($1)`,
          [ids, JSON.stringify(error)],
        ),
      );
  const CHANGED = { error: expect.stringContaining('has changed since') };

  test('a second retry of what both saw dead does not end the sleep, nor store its edit', async () => {
    const { id } = await queue.enqueue('payout', 'wrong');
    await jobReaches(admin, id, 'dead');
    const dead = await seen(id);
    isMended = true;
    const answers = await Promise.all(times(4, () => call('POST retry', dead)));
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 409, 409, 409]);
    await jobReaches(admin, id, 'scheduled');
    const asleep = await seen(id);

    for (const verb of ['retry', 'cancel', 'delete']) {
      expect((await call(`POST ${verb}`, dead)).body).toEqual(CHANGED);
      const { body } = await call(`POST ${verb}Many`, { stamps: { [id]: dead.stamp } });
      expect(body.done).toMatchObject({ changed: 0 });
    }
    expect(await type('retryWith', dead, '"edited"')).toEqual(CHANGED);
    await expect(admin.update(id, { delay: 0 }, { stamp: dead.stamp })).rejects.toThrow(
      'has changed',
    );
    expect(await admin.getJob(id)).toMatchObject({
      ...asleep,
      state: 'scheduled',
      payload: 'wrong',
    });

    await admin.cancel(id, { stamp: asleep.stamp });
    expect((await call('POST retry', asleep)).body).toEqual(CHANGED);
  });

  test('of the actions on one view of a pause, limits or a schedule, only the first is taken', async () => {
    const stampOf = async (group?: string) => {
      const policy = await admin.getPolicy('ruled');
      return (policy.groups.find((one) => one.group === group) ?? policy).stamp;
    };
    const takesOne = async (name: string, input: object) => {
      const answers = await Promise.all(times(3, () => call(`POST ${name}`, input)));
      expect([name, answers.map(({ status }) => status).sort()]).toEqual([name, [200, 409, 409]]);
    };
    for (const scope of [{ queue: 'ruled' }, { queue: 'ruled', group: 'acme' }]) {
      for (const [name, change] of Object.entries({
        pause: { for: '1h' },
        setLimits: { limits: { groupConcurrency: scope.group ? 1 : 2 } },
        resume: {},
        resetLimits: { limit: 'groupConcurrency' },
      }))
        await takesOne(name, { ...scope, ...change, stamp: await stampOf(scope.group) });
    }

    await admin.pause('ruled', { for: '1h' });
    const stamp = await stampOf();
    await admin.pause('ruled', { group: 'globex' });
    expect(await stampOf()).toBe(stamp);
    await admin.pause('ruled');
    await expect(admin.resume('ruled', { stamp })).rejects.toThrow('have changed since');
    await expect(admin.pause('ruled', { group: 'new', stamp })).rejects.toThrow(
      'have changed since',
    );
    expect(await admin.getPolicy('ruled')).toMatchObject({
      paused: true,
      groups: [{ group: 'globex' }],
    });

    const schedules = app.get(ScheduleService);
    await schedules.upsert('payday', { queue: 'payday', cron: '0 0 29 2 *', overlap: 'allow' });
    for (const name of ['runSchedule', 'pauseSchedule', 'runSchedule', 'resumeSchedule']) {
      const [{ stamp }] = await schedules.list({ queue: 'payday' });
      await takesOne(name, { name: 'payday', stamp });
    }
    expect((await admin.stats('payday')).ready).toBe(2);
  });

  test('a typed number keeps its digits, or is refused', async () => {
    const { id } = await queue.enqueue('typed', 1, { delay: '1h' });
    const job = await seen(id);
    for (const number of [
      '1234567890123456.78',
      '9007199254740993',
      '0.10000000000000000001',
      '1e999',
      '1e-999',
    ])
      expect((await type('retryWith', job, `[${number}]`)).error).toContain('would lose digits');
    const exact = String.raw`[12.50, 1e3, -0.001, 0, "\"1234567890123456.78"]`;
    expect(await type('retryWith', job, exact)).toEqual({ done: true });
    expect((await admin.getJob(id)).payload).toEqual(JSON.parse(exact));
  });

  test('one wait gets one answer, however many viewers send it', async () => {
    const { id } = await queue.enqueue('parcel', 1);
    await jobReaches(admin, id, 'blocked');
    const wait = { id, name: 'paid', step: 'paid' };
    expect((await type('send', wait, '')).error).toContain('empty');
    const answers = await Promise.all(times(3, () => type('send', wait, '1')));
    expect(answers.filter(({ done }) => done)).toHaveLength(1);
  });

  test('what a cancel sets off is counted first: undos, children, and undos that are given up', async () => {
    const jobs = await queue.enqueueMany('trip', [{ payload: 200 }, { payload: 1 }]);
    for (const { id } of jobs) await jobReaches(admin, id, 'blocked');
    expect((await call('GET effects', { queue: 'trip', state: 'waiting' })).body).toEqual([
      expect.stringMatching(/will be undone.*: 2 \(charge: 2\)/),
      expect.stringMatching(/cancelled too.*: 201 \(leg: 201\)/),
    ]);
    expect((await call('GET effects', { queue: 'leg', state: 'ready' })).body).toEqual([]);

    const { id } = await queue.enqueue('refund', {});
    await until(async () => (await admin.getJob(id))?.compensation?.state === 'dead');
    const { jobId } = (await admin.getJob(id)).compensation;
    for (const ids of [[id], [jobId], [id, jobId]]) {
      expect((await call('GET effects', { ids })).body).toEqual([
        expect.stringMatching(/NOT undone.*: 1 \(charge: 1\)/),
      ]);
    }
  });

  test.each(['delete', 'cancel'])('%s over a chain takes and counts all of it', async (verb) => {
    const name = `chain to ${verb}`;
    const chain = times(1100, (n) => [
      `n${n}`,
      { queue: name, payload: n, after: n ? [`n${n - 1}`] : [] },
    ]);
    await queue.enqueueFlow(Object.fromEntries(chain));
    const selection = { queue: name, state: 'waiting' };
    expect((await call('GET effects', selection)).body).toEqual([]);
    expect((await call(`POST ${verb}Many`, selection)).body.done).toEqual({
      changed: 1100,
      passedOver: {},
    });
    const left = await db.query('select from pgqueue.jobs where queue = $1', [name]);
    expect(left).toHaveLength(verb === 'delete' ? 0 : 1100);
  });

  test('a job that dies after the count is not deleted with those that were counted', async () => {
    await queue.enqueue('dying', 1);
    await killAll('dying', { message: 'early' });
    await queue.enqueue('dying', 2);
    const selection = { queue: 'dying', state: 'dead' };
    const { lastId, asOf } = (await call('GET count', selection)).body;
    await killAll('dying', { message: 'late' });
    await call('POST deleteMany', { ...selection, lastId, asOf });
    expect((await admin.listJobs({ queue: 'dying' })).jobs).toMatchObject([{ payload: 2 }]);
  });

  test('numbers are causes only where they are statuses, ports or codes', async () => {
    const groupsOf = async (error: object) => {
      const name = JSON.stringify(error);
      await queue.enqueueMany(
        name,
        [399, 404, 450, 503].map((payload) => ({ payload })),
      );
      await killAll(name, error);
      return (await call('GET dead', { queue: name })).body.groups.length;
    };
    for (const message of ['Shipment N not found', 'no parcel N', 'lost req_BFM8siNBckCBq'])
      expect([message, await groupsOf({ message })]).toEqual([message, 1]);
    for (const message of [
      'HTTP N',
      'status code N',
      'Stripe returned N',
      'ECONNREFUSED 10.0.0.1:N',
    ])
      expect([message, await groupsOf({ message })]).toEqual([message, 4]);
  });

  test('a search reads escaped text, codes and causes, and a key needs no queue', async () => {
    const json = String.raw`{"name": "J\u00fcrgen", "invoice": "INV\/2027\/9"}`;
    const [{ id }] = await db.query(
      `select pgqueue.enqueue('escaped', $1::json, '{"unique": "k9", "group": "acme"}') as id`,
      [json],
    );
    await killAll('escaped', { message: 'failed', code: 'E_QUOTA', cause: 'Error: disk full' });
    await queue.enqueue('escaped', 'NUL \0 and half \ud83d');
    for (const filter of [
      { text: 'jürgen' },
      { text: 'INV/2027/9' },
      { error: 'e_quota' },
      { error: 'disk' },
    ])
      expect((await admin.listJobs({ queue: 'escaped', ...filter })).jobs).toMatchObject([{ id }]);
    for (const filter of [{ queue: 'escaped', text: 'Jürgen' }, { key: 'k9' }])
      expect((await call('GET jobs', filter)).body.jobs).toMatchObject([{ id }]);
    expect((await call('GET jobs', { key: 'k9', group: 'globex' })).body.jobs).toEqual([]);
  });

  test('a large flow names the job in backoff, and shows it', async () => {
    const done = times(310, (n) => [`done${n}`, { queue: 'wide', payload: n }]);
    const ids = await queue.enqueueFlow({
      ...Object.fromEntries(done),
      late: { queue: 'late', payload: 1 },
    });
    await db.query(`select pgqueue.fail_job(receipt, 'busy', '1h') from pgqueue.read_jobs('late')`);
    const { flowId } = await admin.getJob(ids.late);
    const { blockers, nodes } = (await call('GET flow', { id: flowId })).body;
    expect(blockers[0]).toBe(ids.late);
    expect(nodes).toContainEqual(expect.objectContaining({ id: ids.late, state: 'scheduled' }));
  });
});
