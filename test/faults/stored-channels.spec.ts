import { defineChannel } from 'nestjs-pg-queue';
import { follow, startPod } from '../integration/stored-channels-harness.js';
import {
  createDatabase,
  query,
  startCluster,
  startPooler,
  startProxy,
  until,
} from '../support/index.js';

const Feed = defineChannel('feed', { keepFor: '1h' });

test('a subscriber catches up after an outage, without a gap', async () => {
  const db = await createDatabase();
  const proxy = await startProxy(db.directUrl);
  const writer = await startPod(db);
  const pod = await startPod({ url: proxy.url, directUrl: proxy.url }, { pollInterval: '1h' });
  const reader = await follow(pod.notifier, Feed);
  proxy.refuse();
  proxy.cut();
  for (const n of [1, 2]) await writer.notifier.notify(Feed, n);
  await until(() => pod.logs.some((line) => line.includes('Reading channel "feed" failed')));
  proxy.resume();
  await writer.notifier.notify(Feed, 3);
  expect(await reader.first(3)).toEqual([1, 2, 3]);
});

test('stored channels work behind a transaction pooler', async () => {
  const { url } = await startPooler((await createDatabase()).directUrl);
  const [a, b] = [await startPod({ url, directUrl: url }), await startPod({ url, directUrl: url })];
  expect(b.notifier.state).toBe('disabled');
  const reader = await follow(b.notifier, Feed.for('k'));
  await a.dataSource.transaction((manager) => a.notifier.notify(Feed.for('k'), 1, { manager }));
  await a.notifier.notify(Feed.for('k'), 2);
  expect(await reader.first(2)).toEqual([1, 2]);
});

test('after a failover that loses commits, readers get a gap and all that is new', async () => {
  const primary = await startCluster();
  const db = await createDatabase(primary);
  const proxy = await startProxy(db.directUrl);
  const { notifier } = await startPod({ url: proxy.url, directUrl: proxy.url });
  const [live, untouched] = [
    await follow(notifier, Feed),
    await follow(notifier, Feed.for('quiet')),
  ];
  await notifier.notify(Feed, 'kept');

  const standby = await primary.createStandby();
  await standby.promote();
  for (const n of [1, 2]) await notifier.notify(Feed, `lost ${n}`);
  await live.first(3);
  await primary.stop();
  const url = standby.url.replace(/[^/]*$/, db.name);
  await until(async () => !(await query(url, 'select pg_is_in_recovery() as is'))[0].is);
  // The new primary gets as many messages as the old one had, and more, before anyone looks.
  const writer = await startPod({ url, directUrl: url });
  for (const n of [1, 2, 3]) await writer.notifier.notify(Feed, `new ${n}`);
  proxy.retarget(url);

  const rest = ['gap:lost', 'new 1', 'new 2', 'new 3'];
  expect(await (await follow(writer.notifier, Feed, live.ids[2])).first(4)).toEqual(rest);
  expect(await live.first(7)).toEqual(['kept', 'lost 1', 'lost 2', ...rest]);
  expect(untouched.seen).toEqual([]);
});
