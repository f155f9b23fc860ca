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
  return { sources, call: (call, input?) => callDashboard(url, call, input) };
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
    { pid: process.pid, queues: ['fail', 'pay', 'refund'], running: 0 },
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
