import { createDatabase, until } from '../support/index.js';
import { cliFor } from './cli-harness.js';

const db = await createDatabase();
const cli = cliFor(db.url);
await cli.json('migrate');

test('PGHOST and its kin stand in for a URL', async () => {
  const { hostname, port, username, password } = new URL(db.directUrl);
  const env = {
    PGHOST: hostname,
    PGPORT: port,
    PGUSER: decodeURIComponent(username),
    PGPASSWORD: decodeURIComponent(password),
    PGDATABASE: db.name,
  };
  const { id } = await cliFor(undefined, env).json('enqueue', 'mail', '1');
  expect(await cli.json('job', id)).toMatchObject({ queue: 'mail' });

  // Each of these may have meant another database.
  expect(await cliFor(undefined, env).run('status', '--url', '')).toMatchObject({ code: 2 });
  expect(await cliFor(undefined, { ...env, PGSERVICE: 'shop' }).run('status')).toMatchObject({
    code: 2,
  });
});

test.each(['', ' , ', '*'])('--redact "%s", which names no key, is refused', async (keys) => {
  expect(await cli.run('dashboard', '--redact', keys)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--redact must be a name'),
  });
});

test.each([
  ['pin token', { pin: '[redacted]', token: '[redacted]', n: 3 }],
  ['cards[0].pin,token.*', { pin: '[redacted]', token: '[redacted]', n: 3 }],
  ['true', '[redacted]'],
])('--redact "%s" hides what it names', async (keys, payload) => {
  const { id } = await cli.json('enqueue', 'login', '{"pin": "1111", "token": "2222", "n": 3}');
  const server = cli.start('dashboard', '--redact', keys);
  const url = await until(() => /^(http.*)\n/.exec(server.texts.stdout)?.[1]);
  const query = new URLSearchParams({ call: 'job', input: JSON.stringify({ id }) });
  const job = await (await fetch(`${url}&${query}`, { headers: { 'x-pg-queue': '1' } })).json();
  expect(job.payload).toEqual(payload);
  await server.kill('SIGTERM');
});
