import { setTimeout as sleep } from 'node:timers/promises';
import { bundled, createDatabase, startProcess, until } from '../support/index.js';

it('gives each tick one job while processes race, freeze, stop and die', async () => {
  const db = await createDatabase();
  const startPod = async () => {
    const pod = startProcess(bundled(new URL('fixtures/scheduled-pod.ts', import.meta.url)), {
      env: { DATABASE_URL: db.url, DIRECT_URL: db.directUrl },
    });
    await pod.message('ready');
    return pod;
  };
  const ticks = async () =>
    (await db.query("select meta ->> 'tick' as tick from pgqueue.jobs order by 1")).map((row) =>
      Date.parse(row.tick as string),
    );
  const nextTick = async () => {
    const now = Date.now();
    await until(async () => (await ticks()).at(-1)! > now);
  };
  const justBeforeTick = () => sleep((1995 - (Date.now() % 1000)) % 1000);

  const [a, b, c] = await Promise.all([startPod(), startPod(), startPod()]);
  await nextTick();
  await nextTick();
  await justBeforeTick();
  a.freeze();
  await b.kill('SIGTERM');
  await nextTick();
  a.thaw();
  await nextTick();
  await justBeforeTick();
  await Promise.all([a.kill(), c.kill()]);
  await startPod();
  await nextTick();

  const fired = await ticks();
  expect(fired.length).toBeGreaterThanOrEqual(5);
  expect(fired).toEqual(fired.map((_, n) => fired[0]! + n * 1000));
}, 120_000);
