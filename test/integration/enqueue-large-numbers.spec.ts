import { QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { cliFor } from './cli-harness.js';

const db = await createDatabase();
const { app, queue } = await startApp(db, { providers: [handler('run', (job: any) => job.id)] });
const admin = app.get(QueueAdmin);
const cli = cliFor(db.url);
const BIG = '9007199254740993';

test.each([BIG, '9000000000000000001'])('ids from %s on keep every digit', async (first) => {
  await db.query(`select setval('pgqueue.job_id', $1, false)`, [first]);
  const name = `ids-${first}`;
  const flow = { a: { queue: name, payload: 0 }, b: { queue: name, payload: 0, after: ['a'] } };
  const ids = [
    (await queue.enqueue(name, 0)).id,
    (await queue.enqueue(name, 0, { unique: 'u' })).id,
    ...(await queue.enqueueMany(name, [{ payload: 0 }, { payload: 0 }])).map((job) => job.id),
    ...Object.values(await queue.enqueueFlow(flow)),
    (await cli.json('enqueue', name, '0')).id,
    (await db.query<any>(`select pgqueue.enqueue($1, '0') as id`, [name]))[0].id,
  ];
  expect(ids).toEqual(ids.map((_, n) => String(BigInt(first) + BigInt(n))));
  expect(await queue.enqueue(name, 0, { unique: 'u' })).toEqual({ id: ids[1], duplicate: true });
  expect(await admin.getJob(ids[5])).toMatchObject({ flowId: ids[4], blockedBy: [{ id: ids[4] }] });

  const listed: string[] = [];
  let cursor: string | null = null;
  do {
    const page = await admin.listJobs({ queue: name, limit: 3, cursor });
    listed.push(...page.jobs.map((job) => job.id));
    cursor = page.cursor;
  } while (cursor);
  expect(listed.sort()).toEqual(ids);
  expect(await cli.json('delete', first)).toEqual([{ id: first, changed: true }]);
  expect(await admin.cancelMany({ queue: name })).toBe(7);

  const { id } = await queue.enqueue('run', null);
  expect(await queue.result(id)).toBe(id);
});

test('a large number in a payload reaches every reader as text', async () => {
  const json = `{"n": ${BIG}, "small": 7}`;
  const payload = { n: BIG, small: 7 };
  const [{ id }] = await db.query<any>(`select pgqueue.enqueue('numbers', $1::json) as id`, [json]);
  await cli.json('enqueue', 'numbers', json);
  await cli.pipe(json, 'enqueue', 'numbers', '--file', '-');

  expect(await admin.getJob(id)).toMatchObject({ payload });
  expect((await admin.listJobs({ queue: 'numbers' })).jobs).toMatchObject(
    Array(3).fill({ payload }),
  );
  expect((await cli.run('job', id)).stdout).toContain(BIG);

  const server = cli.start('dashboard');
  const url = await until(() => /^(http.*)\n/.exec(server.texts.stdout)?.[1]);
  const query = new URLSearchParams({ call: 'job', input: JSON.stringify({ id }) });
  const reply = await fetch(`${url}&${query}`, { headers: { 'x-pg-queue': '1' } });
  expect(await reply.json()).toMatchObject({ id, payload });
  await server.kill('SIGTERM');
});
