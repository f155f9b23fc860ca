// One job, flow or slow resource must not hold up the others.
import { setTimeout as sleep } from 'node:timers/promises';
import { blockEventLoop } from '../support/block-event-loop.js';
import { session, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { PATIENT, scenario } from './job-scene.js';

const lease = '3s';

scenario(
  "flows complete although their outcomes outlast the role's statement_timeout",
  async (scene) => {
    await scene.bystander();
    await scene.db.query(`
    alter database ${scene.db.name} set statement_timeout = '1s';
    create function slow() returns trigger language plpgsql as $$
    begin perform pg_sleep(1.2); return new; end $$;
    create trigger slow before update on pgqueue.flow_node
    for each row when (new.name = 'root' and old.outcome is null) execute function slow()`);
    const { queue } = await scene.worker('worker', { released: true });
    const flow = {
      root: { queue: 'work', payload: 'quick' },
      child: { queue: 'work', payload: 'quick', after: ['root'] },
    };
    const flows = await Promise.all(times(3, () => queue.enqueueFlow(flow)));
    expect(await scene.allEnded(flows.map(({ child }) => child))).toMatchObject(
      times(3, () => ({ state: 'completed', attempt: 1 })),
    );
  },
);

scenario('a flow that stays locked holds up no other flow and no other job', async (scene) => {
  const worker = await scene.worker('worker');
  const flow = { only: { queue: 'work', payload: 'hold' } };
  const [locked, free] = await Promise.all(times(2, () => worker.queue.enqueueFlow(flow)));
  await until(() => worker.started.length === 2);
  const lock = `begin; select from pgqueue.flow where id = ${locked.only} for update`;
  const holder = await session(scene.db.directUrl, lock);
  worker.release();
  await scene.allEnded([free.only, ...(await scene.enqueueMany(200, 'quick'))]);
  expect(await scene.jobs([locked.only])).toMatchObject([{ state: 'running' }]);
  await holder.end();
  expect(await scene.ended(locked.only)).toMatchObject({ state: 'completed', attempt: 1 });
});

scenario('the last attempts after a crash all run at once', async (scene) => {
  const options = { lease, handler: { concurrency: 100, maxAttempts: 2 } };
  const victim = await scene.child('victim', options);
  const ids = await scene.enqueueMany(100, 'hold');
  await until(() => victim.started.length === 100, PATIENT);
  await victim.process.kill();
  const heir = await scene.worker('heir', options);
  await until(() => heir.started.length === 100, PATIENT);
  heir.release();
  expect(await scene.allEnded(ids)).toMatchObject(times(100, () => ({ state: 'completed' })));
});

scenario(
  'a batch handler gets whole batches after two crashes, and less after more',
  async (scene) => {
    const sizes = { twice: [], more: [] };
    const { queue } = await scene.bystander();
    for (const [name, crashes] of Object.entries({ twice: 2, more: 3 })) {
      await queue.enqueueMany(
        name,
        times(32, () => ({ payload: null })),
      );
      await scene.db.query(
        `update pgqueue.job set gate = 'suspect', crashes = $2, attempt = $2 where queue = $1`,
        [name, crashes],
      );
    }
    const providers = Object.entries(sizes).map(([name, seen]) =>
      handler(name, (jobs) => void seen.push(jobs.length), { batch: { size: 16 } }),
    );
    const worker = await startApp(scene.db, { providers });
    await scene.untilRow('select from pgqueue.job having count(*) = 0');
    await worker.close();
    expect(sizes).toEqual({ twice: [16, 16], more: times(16, () => 2) });
  },
);

scenario('a job that dies with its process is named in an error log', async (scene) => {
  const victim = await scene.child('victim', { lease });
  const rescuer = await scene.child('rescuer', { workers: false });
  const [{ id }] = await scene.db.query(
    `select pgqueue.enqueue('work', '"hold"', '{"maxAttempts": 1}') as id`,
  );
  await victim.saw('start', id);
  await victim.process.kill();
  await rescuer.process.until(() => rescuer.process.output.includes('is dead'), PATIENT);
  expect(rescuer.process.output).toMatch(new RegExp(`ERROR.*Job ${id} of "work" is dead`));
});

scenario('a rate-limited job starts although each wait for the pool is long', async (scene) => {
  const rateLimit = { max: 100, per: '1s' };
  const worker = await scene.worker('worker', { released: true, handler: { rateLimit } });
  const pool = worker.dataSource.driver.master;
  const connect = pool.connect.bind(pool);
  pool.connect = (...args) => sleep(5500).then(() => connect(...args));
  const id = await scene.enqueue('quick');
  expect(await worker.saw('start', id)).toMatchObject({ attempt: 1 });
  pool.connect = connect;
});

scenario('jobs whose handler keeps the thread are not claimed again and again', async (scene) => {
  const ids = await scene.enqueueMany(15, 'quick');
  await scene.db.query(`
    create table claimed (id bigint);
    create function note() returns trigger language plpgsql as $$
    begin insert into claimed values (new.id); return new; end $$;
    create trigger note after update on pgqueue.job
    for each row when (new.attempt > old.attempt) execute function note()`);
  const worker = await startApp(scene.db, {
    providers: [handler('work', () => blockEventLoop(120))],
  });
  await scene.allEnded(ids);
  await worker.close();
  expect(await scene.db.query('table claimed')).toHaveLength(15);
});

scenario(
  'a lease is renewed on the pool while the listener connection is refused',
  async (scene) => {
    await scene.bystander();
    const role = `listener_${scene.db.name}`;
    await scene.db.query(`create role ${role} login`);
    const listener = Object.assign(new URL(scene.db.directUrl), { username: role }).href;
    const worker = await scene.child('worker', { lease, listener });
    await scene.untilRow(`select from pgqueue.process
    where lease_ms = 3000 and renewed_at > started_at + interval '4 s'`);
    expect(await scene.ended(await scene.enqueue('quick'))).toMatchObject({ result: 'worker' });
    expect(worker.process.output).toMatch(/on the listener connection failed.*permission denied/);
    await worker.process.kill();
    await scene.db.query(`drop role ${role}`);
  },
);
