import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createDatabase, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { cliFor, folder } from './cli-harness.js';

const db = await createDatabase();
const { queue } = await startApp(db, {
  pollInterval: '1h',
  providers: [handler('echo', (job: any) => job.payload)],
});
const cli = cliFor(db.url);
const jobsOf = (name: string) =>
  db.query<any>('select * from pgqueue.jobs where queue = $1 order by id', [name]);
const lines = (count: number) => Array.from({ length: count }, (_, n) => `{"n":${n}}\n`).join('');

test('a payload is enqueued and wakes a worker', async () => {
  const { id } = await cli.json('enqueue', 'echo', '{"to": "Zoë"}');
  expect(await queue.result(id)).toEqual({ to: 'Zoë' });
});

test("flags become the job's options", async () => {
  const flags = '--delay 1h --priority -3 --max-attempts 2 --group acme --unique k'.split(' ');
  const args = ['enqueue', 'flagged', 'null', ...flags, '--options', '{"meta": {"by": "ops"}}'];
  const { id } = await cli.json(...args);
  expect((await cli.run(...args)).stdout).toBe(`Job ${id} already has this key.\n`);
  expect(await jobsOf('flagged')).toMatchObject([
    { state: 'scheduled', priority: -3, max_attempts: 2, group: 'acme', meta: { by: 'ops' } },
  ]);
});

test('a file of several chunks is enqueued in order', async () => {
  const file = join(folder, 'many.jsonl');
  writeFileSync(file, lines(12_000));
  expect((await cli.run('enqueue', 'many', '--file', file)).stdout).toBe('Enqueued 12,000 jobs.\n');
  expect((await jobsOf('many')).map(({ payload }) => payload.n)).toEqual([...Array(12_000).keys()]);
});

test('a BOM, CRLF, blank lines, long lines and numbers that survive are read as they are', async () => {
  const long = 'é'.repeat(100_000);
  const numbers = '[9007199254740991,-9007199254740992,0.30000000000000004,1e+21]';
  const text = `\ufeff"\\"12345678901234567890"\r\n\r\n  \n"${long}"\r\n${numbers}`;
  expect((await cli.pipe(text, 'enqueue', 'forms', '--file', '-')).code).toBe(0);
  expect((await jobsOf('forms')).map(({ payload }) => payload)).toEqual([
    '"12345678901234567890',
    long,
    JSON.parse(numbers),
  ]);
});

test('lines may carry options, which beat the flags', async () => {
  const text = '{"payload":1,"unique":"a"}\n{"payload":2,"unique":"a"}\n{"payload":3,"priority":1}';
  const args = 'enqueue optioned --file - --with-options --priority 5 --json'.split(' ');
  expect(JSON.parse((await cli.pipe(text, ...args)).stdout)).toEqual({
    enqueued: 2,
    duplicates: 1,
  });
  expect(await jobsOf('optioned')).toMatchObject([
    { payload: 1, priority: 5 },
    { payload: 3, priority: 1 },
  ]);
});

test.each([
  [
    'bad JSON after sent chunks',
    `${lines(11_000)}\n{"secret": }`,
    '',
    /Line 11002: .* not valid JSON/,
  ],
  ['a number that overflows', '{"n": 1e999}', '', /Line 1: .* would lose digits/],
  ['a long fraction', '1.5\n[1234567890123456.78]', '', /Line 2: .* would lose digits/],
  ['Latin-1', Buffer.from('1\n"secret é"', 'latin1'), '', /Line 2: It is not UTF-8/],
  [
    'a large payload',
    `1\n"${'secret'.repeat(50_000)}"`,
    '--max-payload-bytes=9',
    /Line 2: .* limit of 9/,
  ],
  ['a typo', '{"payload": 1, "dealy": 1}', '--with-options', /Line 1: .* Did you mean "delay"/],
  ['a bare payload', '{"secret": 1}', '--with-options', /Line 1: With --with-options/],
  ['one array', '[{"secret": 1}, {"secret": 2}]', '', /one JSON array/],
  ['one key for all', '1\n2', '--unique=k', /would leave one job/],
  ['a bad flag', '', '--delay=soon', /^error INVALID_OPTION: enqueue.delay must be/],
])('with %s, nothing is enqueued', async (_, input, flag, message) => {
  const { code, stderr } = await cli.pipe(
    input,
    'enqueue',
    'refused',
    '-f',
    '-',
    ...(flag ? [flag] : []),
  );
  expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
  expect(stderr).not.toContain('secret');
  expect(await jobsOf('refused')).toEqual([]);
});

test('a missing file is named', async () => {
  expect(await cli.run('enqueue', 'refused', '--file', join(folder, 'absent.jsonl'))).toMatchObject(
    {
      code: 2,
      stderr: expect.stringMatching(/ENOENT.*absent.jsonl/),
    },
  );
});

describe('input is sent while more is to come', () => {
  async function startLoad() {
    const load = cli.start('enqueue', 'streamed', '--file', '-');
    load.stdin.write(lines(6000));
    const [{ pid }] = await until(async () => {
      const rows =
        await db.query(`select pid from pg_stat_activity where datname = current_database()
        and state = 'idle in transaction' and backend_xid is not null and query like '%enqueue_many%'`);
      return rows.length > 0 && rows;
    });
    return { load, pid };
  }

  test('and a lost connection leaves nothing, and says so', async () => {
    const { load, pid } = await startLoad();
    await db.query('select pg_terminate_backend($1, 10000)', [pid]);
    load.stdin.end(lines(1));
    expect(await load.finished).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/Nothing was enqueued/),
    });
    expect(await jobsOf('streamed')).toEqual([]);
  });

  test('and an interrupt leaves nothing', async () => {
    const { load } = await startLoad();
    expect(await load.kill('SIGINT')).toMatchObject({ signal: 'SIGINT' });
    expect(await jobsOf('streamed')).toEqual([]);
  });
});
