import { jest } from '@jest/globals';
import { ConsoleLogger } from '@nestjs/common';
import { PermanentError } from 'nestjs-pg-queue';
import { times, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';

const { start, reaches } = await jobsHarness();
const LATER = { backoff: () => '1h' };

function chargeCard({ payload }) {
  const cause = Object.assign(new Error(`No card ${payload.card}`), { code: 'E_CARD' });
  throw new TypeError(`Cannot charge ${payload.email}`, { cause });
}

/** What Nest's own logger prints for the first attempt of a job that fails. */
async function printed(name, options) {
  const { app, queue } = await start({ providers: [handler(name, chargeCard, LATER)] });
  app.useLogger(new ConsoleLogger({ ...options, colors: false, forceConsole: true }));
  const log = jest.spyOn(console, 'log').mockImplementation(() => undefined);
  try {
    const payload = { email: 'ada@example.com', card: 4242424242424242 };
    const { id } = await queue.enqueue(name, payload, { group: 'acme', maxAttempts: 3 });
    return { id, text: await until(() => log.mock.calls.flat().find((t) => t.includes(name))) };
  } finally {
    app.useLogger(false);
    log.mockRestore();
  }
}

test('a plain logger prints the first failure with its message, cause and stack', async () => {
  const { id, text } = await printed('as-text', {});
  expect(text.split('\n')[0]).toContain(
    `[PgQueue] Job ${id} of "as-text" failed attempt 1 of 3, and will be retried: ` +
      'TypeError: Cannot charge [masked]; caused by Error (E_CARD): No card [masked]',
  );
  expect(text).toMatch(/\n +at chargeCard /);
  expect(text).not.toMatch(/ada@|42424242/);
});

test('a JSON logger gets fields', async () => {
  const { id, text } = await printed('as-json', { json: true });
  expect(JSON.parse(text)).toMatchObject({
    level: 'warn',
    context: 'PgQueue',
    message: {
      ...{ queue: 'as-json', jobId: id, attempt: 1, group: 'acme', errorType: 'TypeError' },
      // It ends at the handler.
      stack: expect.stringMatching(/chargeCard(?![^]*runInAsyncScope)/),
    },
  });
  expect(text).not.toMatch(/ada@|42424242/);
});

test("a batch's error is masked with the payloads of all its jobs", async () => {
  const refuse = (jobs) => Promise.reject(new Error(`No ${jobs.map((j) => j.payload).join()}`));
  const options = { ...LATER, batch: { size: 2, wait: '30s' } };
  const { queue, logs } = await start({ providers: [handler('both', refuse, options)] });
  await queue.enqueueMany('both', [{ payload: 'Ada' }, { payload: 'Grace' }]);
  await until(() => logs.filter((line) => line.includes('No [masked],[masked]')).length === 2);
  expect(logs.join()).not.toMatch(/Ada|Grace/);
});

test('a thrown object and a cause are stored', async () => {
  const declined = { status: 402, reason: 'card declined' };
  const thrown = [declined, new Error('Charging failed', { cause: declined })];
  const fail = ({ payload }) => Promise.reject(thrown[payload]);
  const { queue } = await start({ providers: [handler('stored', fail, { maxAttempts: 1 })] });
  const errorsOf = async (n) =>
    (await reaches((await queue.enqueue('stored', n)).id, 'dead')).errors;
  const fields = '{ status: 402, reason: "card declined" }';
  expect(await errorsOf(0)).toMatchObject([{ message: fields }]);
  expect(await errorsOf(1)).toMatchObject([
    { message: 'Charging failed', cause: `Error: ${fields}` },
  ]);
});

test('a storm is summed up with no failure uncounted, and does not hide a death', async () => {
  let runs = 0;
  const fail = ({ payload }) => {
    runs++;
    throw payload === 299 ? new PermanentError('for good') : new Error('down');
  };
  const app = await start({ providers: [handler('storm', fail, LATER)] });
  await app.queue.enqueueMany(
    'storm',
    times(300, (payload) => ({ payload })),
  );
  await until(() => runs === 300);
  await app.close();

  const written = app.logs.filter((line) => line.includes('of "storm" failed attempt'));
  const summed = app.logs.map((line) => Number(/^(\d+) more attempts/.exec(line)?.[1] ?? 0));
  expect(written.length).toBeLessThan(50);
  expect(summed.reduce((a, b) => a + b, written.length)).toBe(300);
  expect(written.filter((line) => /is dead: PermanentError.*for good/.test(line))).toHaveLength(1);
});

test.each([
  ['throws', () => JSON.parse('{'), /backoff function.*SyntaxError/],
  ['rejects', () => Promise.reject(new Error('late')), /backoff function.*The backoff must/],
])('the log says why a backoff function that %s is not used', async (name, backoff, reason) => {
  const { queue, logs } = await start({ providers: [handler(name, chargeCard, { backoff })] });
  await queue.enqueue(name, {}, { maxAttempts: 2 });
  await until(() => logs.some((line) => reason.test(line)));
});
