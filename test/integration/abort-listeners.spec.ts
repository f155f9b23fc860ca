import { once } from 'node:events';
import { until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';

const { start } = await jobsHarness();

test('what an abort listener throws is logged, and the other listeners are called', async () => {
  const fail = (kind) => {
    throw new Error(`${kind} for ada@example.com`);
  };
  const work = ({ signal }) => {
    const [twice, removed] = [() => fail('function'), () => fail('removed')];
    for (const listener of [twice, twice, removed]) signal.addEventListener('abort', listener);
    signal.removeEventListener('abort', removed);
    signal.addEventListener('abort', async () => fail('async'));
    signal.addEventListener('abort', { handleEvent: () => fail('object') });
    signal.onabort = () => fail('onabort');
    return once(signal, 'abort');
  };
  const { run, logs } = await start({
    providers: [handler('aborted', work, { timeout: 20, maxAttempts: 1 })],
  });
  await expect(run('aborted', 'ada@example.com')).rejects.toMatchObject({ code: 'JOB_DEAD' });
  const logged = () =>
    logs.flatMap(
      (line) => /listener that failed: Error: (\w+) for \[masked]/.exec(line)?.[1] ?? [],
    );
  await until(() => logged().length >= 4);
  expect(logged().sort()).toEqual(['async', 'function', 'object', 'onabort']);
});
