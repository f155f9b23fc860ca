import { once } from 'node:events';
import { get } from 'node:http';
import { createDatabase, freePort, session, startPooler, times, until } from '../support/index.js';
import { bundleCli, cliFor } from './cli-harness.js';

const db = await createDatabase();
const cli = cliFor(db.url);
await cli.json('migrate');

async function deadJobs(queue: string, count: number, error = 'timeout'): Promise<string[]> {
  await db.query('select pgqueue.enqueue($1, to_json(n)) from generate_series(1, $2) n', [
    queue,
    count,
  ]);
  const rows = await db.query<{ id: string }>(
    `select id, pgqueue.fail_job(receipt, $2, permanent => true) from pgqueue.read_jobs($1, '1h', 1000)`,
    [queue, error],
  );
  return rows.map(({ id }) => id);
}

test('no command loads Nest or TypeORM', () => {
  const loadedPackages = bundleCli();
  expect(loadedPackages).toContain('commander');
  expect(loadedPackages.filter((name) => /nestjs|typeorm/.test(name))).toEqual([]);
});

test('status, jobs and job show what is there', async () => {
  const ids = await deadJobs('mail', 3);
  expect((await cli.run('status')).stdout).toMatch(/^QUEUE .* DEAD .*\nmail +0 +0 +0 +0 +3 /);
  expect(await cli.json('status', 'mail')).toMatchObject([{ queue: 'mail', dead: 3 }]);

  const first = await cli.json('jobs', 'mail', '--state', 'dead', '--limit', '2');
  const rest = await cli.json('jobs', 'mail', '--state', 'dead', '--cursor', first.cursor);
  expect([...first.jobs, ...rest.jobs].map(({ id }) => id).sort()).toEqual(ids.sort());
  expect((await cli.run('job', ids[0])).stdout).toMatch(
    /state +dead[^]*Attempt 1 .*\n {2}Error: timeout/,
  );
});

test('job prints the log', async () => {
  const [id] = await deadJobs('logged', 1);
  const line = { id, process: 1, ticket: 1, position: 1, attempt: 2, ageMs: 0, message: '"a\\nb"' };
  await db.query('select pgqueue.save_log_lines($1, 10)', [JSON.stringify([line])]);
  expect((await cli.run('job', id)).stdout).toMatch(/\nLog\n {2}\S+Z {2}attempt 2 {2}a\n {4}b\n/);
});

test('job says that earlier errors and log lines are not kept', async () => {
  const [id] = await deadJobs('wordy', 1);
  const line = (position) => ({
    id,
    process: 1,
    ticket: 1,
    position,
    attempt: 1,
    ageMs: 0,
    message: '"a"',
  });
  await db.query('select pgqueue.save_log_lines($1, 500)', [JSON.stringify(times(501, line))]);
  await db.query(
    `update pgqueue.ended_job set errors = to_jsonb(array_fill(errors -> 0, '{20}')) where id = $1`,
    [id],
  );
  expect((await cli.run('job', id)).stdout).toMatch(
    /last 500 lines are kept[^]*the last 19 are kept/,
  );
});

test('a key names a job, and a tag many', async () => {
  const { id } = await cli.json('enqueue', 'named', '1', '--unique', 'k', '--tags', 'a', 'b');
  const key = ['--queue', 'named', '--key', 'k'];
  expect(await cli.json('cancel', ...key)).toEqual([{ id, changed: true }]);
  expect((await cli.run('job', ...key)).stdout).toMatch(/cancelled[^]*key +k\ntags +a, b/);
  expect((await cli.run('delete', '--queue', 'named')).stderr).toContain('--queue and --key');
  expect(await cli.json('delete', '--tag', 'b')).toMatchObject({ changed: 1 });
  expect((await cli.run('retry', ...key)).stderr).toContain('no job with that key in "named"');
});

test('retry, cancel and delete go on past a job that they cannot change', async () => {
  const [first, second] = await deadJobs('single', 2);
  expect(await cli.run('retry', '999999', first, first)).toMatchObject({
    code: 1,
    stdout: `Retried job ${first}.\nJob ${first} is ready: nothing to do.\n`,
    stderr: expect.stringMatching(/JOB_NOT_FOUND: There is no job 999999/),
  });
  expect(await cli.json('cancel', first)).toEqual([{ id: first, changed: true }]);
  await cli.json('delete', second);
  expect(await db.query(`select id, state from pgqueue.jobs where queue = 'single'`)).toEqual([
    { id: first, state: 'cancelled' },
  ]);
});

test('redrive and cancel change the jobs that match', async () => {
  await deadJobs('bulk', 2, 'bad address');
  await deadJobs('bulk', 3);
  expect((await cli.run('redrive', 'bulk', '--error', 'timeout')).stdout).toBe('Retried 3 jobs.\n');
  expect(await cli.json('cancel', '--queue', 'bulk')).toEqual({ changed: 3, interrupted: false });
});

test('a long redrive reports progress, and an interrupt stops it with its count', async () => {
  await deadJobs('slow', 1000);
  await deadJobs('slow', 600);
  // The second chunk lasts until a report is due, and the third until the interrupt has been sent.
  const holder = await session(db.directUrl, 'select pg_advisory_lock(7)');
  await db.query(`
    create sequence retried;
    create function slowly() returns trigger language plpgsql as $$ begin
      case nextval('public.retried')
        when 501 then perform pg_sleep(2);
        when 1001 then perform pg_advisory_xact_lock(7);
        else null;
      end case;
      return new;
    end $$;
    create trigger slowly before insert on pgqueue.job for each row
    when (new.queue = 'slow') execute function slowly()`);
  const redrive = cli.start('redrive', 'slow', '--json');
  await redrive.until(() => /Retried [\d,]+ jobs so far/.test(redrive.texts.stderr));
  const exited = redrive.kill('SIGINT');
  await holder.end();
  expect(await exited).toMatchObject({ code: 130 });
  const { changed } = JSON.parse(redrive.texts.stdout);
  expect(await cli.json('status', 'slow')).toMatchObject([
    { ready: changed, dead: 1600 - changed },
  ]);
});

test('pause and resume, with a warning for a name that nothing uses', async () => {
  const paused = async () =>
    (await db.query(`select paused from pgqueue.queue_stats where queue = 'mial'`))[0]?.paused;
  expect((await cli.run('pause', 'mial', '--for', '1h')).stderr).toMatch(/Is the name right/);
  expect(await paused()).toBe(true);
  expect((await cli.run('resume', 'mial', '--group', 'g')).stdout).toMatch(/still paused/);
  await cli.json('resume', 'mial');
  expect(await paused()).toBeFalsy();
});

test('an action with a stamp is refused once what it was shown with has changed', async () => {
  const { id } = await cli.json('enqueue', 'stamped', '1', '--delay', '1h');
  await db.query(
    `insert into pgqueue.schedule (name, due_at, cron, time_zone, missed, queue, payload, options)
     values ('payday', now(), '0 3 * * *', 'UTC', 'skip', 'payday', 'null', '{}')`,
  );
  for (const [shows, ...acts] of [
    [['job', id], 'retry', id, '--now'],
    [['job', id], 'cancel', id, '--yes'],
    [['status', 'stamped'], 'pause', 'stamped'],
    [['status', 'stamped', '--group', 'g'], 'pause', 'stamped', '--group', 'g'],
    [['status', 'stamped', '--group', 'g'], 'resume', 'stamped', '--group', 'g'],
    [['schedules', 'payday'], 'schedule', 'run', 'payday'],
  ]) {
    const [{ stamp }] = [await cli.json(...shows)].flat();
    expect((await cli.run(...shows)).stdout).toContain(` ${stamp}`);
    await cli.json(...acts, '--stamp', stamp);
    expect(await cli.run(...acts, '--stamp', stamp)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/since (it was|they were) read/),
    });
  }
  expect((await cli.run('schedule', 'resume', 'payday')).stderr).toContain('has no worker');
});

test('a bulk change points out a name that nothing uses', async () => {
  expect((await cli.run('redrive', 'mali')).stderr).toMatch(/"mali" has no jobs/);
  expect((await cli.run('cancel', '--queue', 'mali')).stderr).toMatch(/"mali" has no jobs/);
  expect((await cli.run('redrive', 'mail', '--error', 'other')).stderr).toBe('');
});

test("users' text cannot command the terminal, and JSON still holds it", async () => {
  const text = 'x\x1b[2J\x9b\u202e\ry';
  const [id] = await deadJobs(text, 1, text);
  for (const args of [['status'], ['jobs', text], ['job', id], ['job', id, '--json'], [text]]) {
    const { stdout, stderr } = await cli.run(...args);
    expect(stdout + stderr).toContain('x\\u001b[2J\\u009b\\u202e');
    expect(stdout + stderr).not.toMatch(/[^ -~\n]/);
  }
  expect((await cli.json('job', id)).queue).toBe(text);
});

const closed = `postgres://app:hunter2@127.0.0.1:${await freePort()}/shop`;

test.each([
  [['status', '--url', closed], 1, /DATABASE_UNAVAILABLE.*ECONNREFUSED/],
  [['status', `--uri=${closed}`], 2, /unknown option '--uri=/],
  [['status', '--url', 'postgres://127.0.0.1:1/hunter2@127.0.0.1/shop'], 2, /Percent-encode/],
  [['status', '--url', ''], 2, /Set DATABASE_URL or --url/],
  [['status', '--schema', 'absent'], 1, /Run "npx pg-queue migrate --schema absent"/],
  [['status', '--schema', 'a"b'], 2, /--schema must be/],
  [['cancel', '1', '--queue', 'mail'], 2, /either job ids, or --queue/],
  [['enqueue', 'mail'], 2, /either a payload or --file/],
  [['pause', 'mail', '--for', '30'], 2, /--for.*needs a unit/],
  [['enqueue', 'mail', '1', '--delay', '600'], 2, /--delay.*needs a unit/],
  [['enqueue', 'mail', '1', '--keep-for', '1.5'], 2, /--keep-for.*needs a unit/],
  [['enqueue', 'mail', '[1234567890123456.78]'], 2, /would lose digits/],
  [[], 2, /Usage: pg-queue/],
])('mistake %# exits with its code and cause, and no password', async (args, code, message) => {
  const result = await cli.run(...args);
  expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringMatching(message) });
  expect(result.stderr).not.toContain('hunter2');
});

test('help needs no database, and does not show the URL', async () => {
  const { code, stdout } = await cliFor(closed, {}).run('enqueue', '--help');
  expect([code, stdout]).toEqual([0, expect.stringMatching(/--file[^]*DATABASE_URL/)]);
  expect(stdout).not.toContain('hunter2');
});

test('doctor names open transactions by pid, and proves that notifications arrive', async () => {
  const { pid, end } = await session(
    db.directUrl,
    "set application_name = 'holder'; begin; select pg_current_xact_id()",
  );
  const { stdout } = await cli.run('doctor', '--listener', db.directUrl);
  await end();
  expect(stdout).toMatch(new RegExp(`^${pid} +\\d+m?s +idle in transaction +holder$`, 'm'));
  expect(stdout).toMatch(/^Notifications +arrive$/m);
});

test('doctor says that they do not arrive through a transaction pooler', async () => {
  const pooler = await startPooler(db.directUrl);
  const url = Object.assign(new URL(pooler.url), { pathname: db.name }).href;
  const { code, stdout } = await cli.run('doctor', '--url', url, '--strict', '--json');
  expect([code, JSON.parse(stdout).notifications]).toEqual([
    3,
    { arrive: false, reason: expect.stringMatching(/transaction pooler/) },
  ]);
});

test('the dashboard serves only loopback names with its token, and hides the listed keys', async () => {
  const { id } = await cli.json('enqueue', 'login', '{"pin": "1111", "token": "2222", "n": 3}');
  const server = cli.start('dashboard', '--read-only', '--redact', 'pin, token');
  const url = new URL(await until(() => /^http.*\n/.exec(server.texts.stdout)?.[0]));
  expect(url.hostname).toBe('127.0.0.1');
  const statusOf = async (search: string, host = url.host) => {
    const [response] = await once(
      get(url.origin + search, { headers: { host }, agent: false }),
      'response',
    );
    return response.resume().statusCode;
  };
  expect(await statusOf(url.search)).toBe(200);
  expect(await statusOf(url.search, 'localhost:9000')).toBe(200);
  expect(await statusOf('/')).toBe(403);
  expect(await (await fetch(url.origin)).text()).toMatch(/^Access is denied.*token/);
  expect(await statusOf(`?token=${'x'.repeat(32)}`)).toBe(403);
  expect(await statusOf(url.search, `localhost.rebound.example:${url.port}`)).toBe(403);

  const headers = { 'x-pg-queue': '1' };
  const queues = await (await fetch(`${url}&call=queues`, { headers })).json();
  expect(queues).toContainEqual(expect.objectContaining({ queue: 'mail', dead: 3 }));
  expect((await fetch(`${url}&call=pause`, { headers, method: 'POST' })).status).toBe(403);
  const query = new URLSearchParams({ call: 'job', input: JSON.stringify({ id }) });
  const job = await (await fetch(`${url}&${query}`, { headers })).json();
  expect(job.payload).toEqual({ pin: '[redacted]', token: '[redacted]', n: 3 });
  expect((await cli.run('dashboard', '--port', url.port)).stderr).toMatch(/EADDRINUSE/);
  expect(await server.kill('SIGTERM')).toMatchObject({ code: 0 });
});

test("delete takes one group's jobs in a queue, and says that one still runs", async () => {
  const enqueue = (queue, group, ...flags) =>
    cli.json('enqueue', queue, '1', '--group', group, ...flags);
  const running = await enqueue('tenants', 'a');
  await db.query(`select from pgqueue.read_jobs('tenants', '1h')`);
  await enqueue('tenants', 'a', '--ordering-key', 'k');
  await enqueue('tenants', 'a', '--ordering-key', 'k');
  await cli.json('cancel', (await enqueue('tenants', 'a')).id);
  await enqueue('tenants', 'a', '--delay', '1h');
  const others = [await enqueue('tenants', 'b'), await enqueue('tenants-too', 'a')];

  const group = ['delete', '--queue', 'tenants', '--group', 'a'];
  expect((await cli.run('delete', '--group', 'a')).code).toBe(2);
  expect(await cli.json(...group, '--state', 'scheduled')).toMatchObject({ changed: 1 });
  expect(await cli.run(...group)).toMatchObject({
    stdout: 'Deleted 3 jobs.\n',
    stderr: expect.stringContaining('Passed over 1, each because it is running'),
  });
  const left = await db.query(
    `select id from pgqueue.jobs where queue like 'tenants%' order by id`,
  );
  expect(left).toEqual([running, ...others].map(({ id }) => ({ id })));
});

test("subscriptions says that a subscriber's queue is paused", async () => {
  await db.query(
    `insert into pgqueue.subscription (pattern, queue) values ('paid', 'audit'), ('paid', 'bill')`,
  );
  await cli.json('pause', 'bill');
  expect((await cli.run('subscriptions')).stdout).toMatch(
    /audit +0 +no live handler\npaid +bill +0 +paused, no live handler/,
  );
});

test('a retired @OnJobDead is listed and removed, and doctor gives the whole command for a subscription', async () => {
  await db.query(`select pgqueue.set_death_listener('dead:mail', 'mail')`);
  expect((await cli.run('subscriptions')).stdout).toMatch(/\nmail +dead:mail +no live handler/);
  expect(await cli.json('unsubscribe', 'dead:mail')).toMatchObject({ removed: true });
  expect((await cli.run('unsubscribe', 'dead:mail')).code).toBe(1);
  const { stdout } = await cli.run('doctor', '--listener', db.directUrl);
  expect(stdout).toContain(`npx pg-queue unsubscribe 'audit' 'paid'`);
});

test('retry ends a wait only with --now, which revives nothing, and says that nothing will run', async () => {
  const { id } = await cli.json('enqueue', 'later', '1', '--delay', '3d');
  expect(await cli.run('retry', id)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('add --now'),
  });
  expect(await cli.run('retry', id, '--now')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Nothing will run in "later": the queue has no worker'),
  });
  await cli.json('cancel', id);
  expect((await cli.run('retry', id, '--now')).code).toBe(1);
  expect((await cli.json('job', id)).state).toBe('cancelled');
});

test('jobs are enqueued, listed and cancelled by kind, and found by a key in any group', async () => {
  const flags = ['--kind', 'invoice', '--deadline', '1h', '--group', 'acme', '--unique', 'INV/9'];
  const { id } = await cli.json('enqueue', 'kinded', '1', ...flags);
  await cli.json('enqueue', 'kinded', '2', '--kind', 'welcome');
  expect(await cli.json('status', 'kinded', '--kind', 'invoice')).toMatchObject([{ ready: 1 }]);
  expect((await cli.run('job', id)).stdout).toMatch(/kind +invoice[^]*deadline +\d/);
  expect((await cli.run('jobs', '--key', 'INV/9')).stdout).toMatch(
    /^ID.*\n\d+ +kinded \(invoice\).*\n$/,
  );
  expect(await cli.json('cancel', '--queue', 'kinded', '--kind', 'welcome')).toMatchObject({
    changed: 1,
  });
  expect((await cli.json('jobs', 'kinded', '--state', 'waiting')).jobs).toMatchObject([{ id }]);
});
