import { createDatabase, query } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

const [db, other] = [await createDatabase(), await createDatabase()];
await other.query(`drop database ${db.name}`);
await query(
  other.directUrl,
  `create database ${db.name} template template0 locale 'C' encoding 'LATIN1'`,
);
const TEXT = 'é € 😀';
const { queue, dataSource } = await startApp(db, {
  providers: [
    handler('echo', (job) => job.payload),
    handler('step', (job) => job.step('one', () => job.payload)),
    handler('commit', (job) => job.completeWith(() => job.payload)),
    handler('fail', (job) => Promise.reject(new Error(job.payload.text)), { maxAttempts: 1 }),
  ],
});
const run = async (name, options?) =>
  queue.result((await queue.enqueue(name, { text: TEXT }, options)).id);

test.each(['echo', 'step', 'commit'])(
  '%s keeps every character of a payload and a result',
  async (name) => {
    expect(await run(name)).toEqual({ text: TEXT });
    expect(await run(name, { group: 'é', unique: 'ü' })).toEqual({ text: TEXT });
  },
);

test('an error is stored, with escapes for what the database lacks', async () => {
  await expect(run('fail')).rejects.toMatchObject({ code: 'JOB_DEAD' });
  const [{ errors }] = await db.query("select errors from pgqueue.jobs where queue = 'fail'");
  expect(errors[0].message).toBe('é \\u20ac \\ud83d\\ude00');
});

test("a key that it cannot hold is refused by name, and the caller's transaction goes on", async () => {
  const { id } = await dataSource.transaction(async (manager) => {
    await expect(queue.enqueue('echo', 1, { manager, group: '€' })).rejects.toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringMatching(/group has the character U\+20AC/),
    });
    return queue.enqueue('echo', 2, { manager });
  });
  expect(await queue.result(id)).toBe(2);
});
