import { QueueAdmin, ScheduleService } from 'nestjs-pg-queue';
import { createDatabase } from '../support/index.js';
import { startApp } from '../support/nest-app.js';

const db = await createDatabase();
const { app, queue } = await startApp(db);
const admin = app.get(QueueAdmin);
const schedules = app.get(ScheduleService);
const refused = (text: string) => ({
  code: 'INVALID_OPTION',
  message: expect.stringContaining(text),
});

test('a filter that is undefined changes nothing, rather than every tenant', async () => {
  await queue.enqueue('tenants', null, { group: 'a' });
  await admin.pause('tenants', { for: '1h' });
  await admin.setLimits('tenants', { groupConcurrency: 2 });
  const before = await admin.getPolicy('tenants');
  const group = undefined;
  for (const [option, call] of Object.entries({
    'pause.group': () => admin.pause('tenants', { group }),
    'resume.group': () => admin.resume('tenants', { group }),
    'setLimits.group': () => admin.setLimits('tenants', { groupConcurrency: 9 }, { group }),
    'resetLimits.group': () => admin.resetLimits('tenants', { group }),
    'redrive.group': () => admin.redrive('tenants', { group }),
    'redrive.error': () => admin.redrive('tenants', { error: undefined }),
    'cancelMany.state': () => admin.cancelMany({ queue: 'tenants', state: undefined }),
  })) {
    await expect(call()).rejects.toMatchObject(refused(option));
  }
  expect(await admin.getPolicy('tenants')).toEqual(before);
  expect(await admin.stats('tenants')).toMatchObject({ ready: 1 });
});

test('listJobs refuses a group that is undefined, and no other such filter', async () => {
  await queue.enqueue('listed', null, { group: 'a' });
  await expect(admin.listJobs({ queue: 'listed', group: undefined })).rejects.toMatchObject(
    refused('listJobs.group'),
  );
  const { jobs } = await admin.listJobs({ queue: 'listed', state: undefined, text: undefined });
  expect(jobs).toHaveLength(1);
});

test.each([{}, { group: 'a' }])('the longer pause stands, for %j', async (scope) => {
  const pauseAfter = async (length?: string) => {
    await admin.pause('paused', { ...scope, for: length });
    const policy = await admin.getPolicy('paused');
    const { paused, pausedUntil } = policy.groups[0] ?? policy;
    expect(paused).toBe(true);
    return pausedUntil;
  };
  const hour = await pauseAfter('1h');
  expect(await pauseAfter('1ms')).toEqual(hour);
  expect(Number(await pauseAfter('2h'))).toBeGreaterThan(Number(hour));
  expect(await pauseAfter()).toBeNull();
  expect(await pauseAfter('1ms')).toBeNull();
  await admin.resume('paused', scope);
  expect(await admin.getPolicy('paused')).toMatchObject({ paused: false, groups: [] });
});

test('an argument that a call does not take is refused', async () => {
  const { id } = await queue.enqueue('extra', null);
  const calls: [any, string, ...unknown[]][] = [
    [queue, 'enqueue', 'extra', null, {}],
    [queue, 'enqueueMany', 'extra', [{ payload: 1 }], {}],
    [queue, 'enqueueFlow', { a: { queue: 'extra', payload: 1 } }, {}],
    [queue, 'result', id, {}],
    [queue, 'watch', id],
    [queue, 'drain'],
    [admin, 'queues'],
    [admin, 'setLimits', 'extra', {}, {}],
    [schedules, 'upsert', 'extra', { queue: 'extra', cron: '@daily' }, {}],
    [schedules, 'remove', 'extra', {}],
    [admin, 'getJob', id],
    [admin, 'update', id, { priority: 1 }, {}],
    [schedules, 'list', {}],
  ];
  for (const name of ['retry', 'cancel', 'delete']) calls.push([admin, name, id, {}]);
  calls.push([admin, 'stats', 'extra', {}], [admin, 'getPolicy', 'extra', {}]);
  for (const name of ['redrive', 'pause', 'resume', 'resetLimits'])
    calls.push([admin, name, 'extra', {}]);
  for (const name of ['listJobs', 'cancelMany', 'deleteMany'])
    calls.push([admin, name, { queue: 'extra', state: 'ready' }]);

  for (const [service, name, ...taken] of calls) {
    await expect(async () => service[name](...taken, { manager: {} })).rejects.toMatchObject(
      refused(`${name} got too many arguments`),
    );
  }
  expect(await admin.stats('extra')).toMatchObject({ ready: 1, paused: false });
});

test('a call can be the callback of map, and drain the listener of a signal', async () => {
  const ids = (await queue.enqueueMany('mapped', [{ payload: 1 }, { payload: 2 }])).map(
    (job) => job.id,
  );
  expect(await Promise.all(ids.map(admin.cancel.bind(admin)))).toEqual([true, true]);
  const listener: (signal: string, number: number) => unknown = queue.drain.bind(queue);
  await expect(listener('SIGTERM', 15)).resolves.toBeUndefined();
});
