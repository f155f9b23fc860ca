import { createDatabase, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { cliFor } from './cli-harness.js';
import { countCalls } from './jobs-harness.js';

const db = await createDatabase();
const worker = await startApp(db, {
  providers: [handler('email', () => null), handler('invoices', () => null)],
});
const warningsOf = (logs: string[]) => logs.filter((line) => line.includes('Did you mean'));

test('a process warns once of each queue that is spelt almost like a known one', async () => {
  const { queue, logs } = await startApp(db, { workers: false });
  for (const name of ['email', 'emial', 'emial', 'read-through-sql'])
    await queue.enqueue(name, null);
  await queue.enqueueFlow({ only: { queue: 'Invoice', payload: null } });
  await until(() => warningsOf(logs).some((line) => line.includes('"Invoice"')));
  expect(warningsOf(logs)).toEqual([
    expect.stringMatching(/"emial".* Did you mean "email"/),
    expect.stringMatching(/"Invoice".* Did you mean "invoices"/),
  ]);
});

test("an enqueue to one of the app's own queues costs no statement", async () => {
  const calls = countCalls('handled_queues');
  await worker.queue.result((await worker.queue.enqueue('email', null)).id);
  expect(calls()).toBe(0);
});

test('the CLI warns too', async () => {
  const cli = cliFor(db.url);
  expect(await cli.run('enqueue', 'emails', '1')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Did you mean "email"'),
  });
  expect(await cli.run('enqueue', 'email', '1')).toMatchObject({ code: 0, stderr: '' });
});
