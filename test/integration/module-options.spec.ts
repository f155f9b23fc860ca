import { Injectable, Module } from '@nestjs/common';
import { getDataSourceToken, TypeOrmModule } from '@nestjs/typeorm';
import { defineQueue, PgQueueModule, QueueService } from 'nestjs-pg-queue';
import { DataSource } from 'typeorm';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, serve, typeOrm, listener, jobs } = await jobsHarness();
const attemptsOf = (job) => job.maxAttempts;

async function runOn(app, name) {
  const queue = app.get(QueueService);
  return queue.result((await queue.enqueue(name, null)).id);
}

test('forRoot() with no options runs jobs on the defaults', async () => {
  const imports = [typeOrm(), PgQueueModule.forRoot()];
  expect(
    await runOn(await serve({ imports, providers: [handler('none', attemptsOf)] }), 'none'),
  ).toBe(20);
});

describe('forRootAsync', () => {
  @Injectable()
  class Config {
    async createPgQueueOptions() {
      return { listener, defaults: { maxAttempts: 7 } };
    }
  }
  @Module({ providers: [Config], exports: [Config] })
  class ConfigModule {}

  test.each([
    ['useFactory', { inject: [Config], useFactory: (config) => config.createPgQueueOptions() }],
    ['useClass', { useClass: Config }],
    ['useExisting', { useExisting: Config }],
  ])('takes %s', async (name, form) => {
    const imports = [PgQueueModule.forRootAsync({ imports: [ConfigModule], ...form }), typeOrm()];
    expect(
      await runOn(await serve({ imports, providers: [handler(name, attemptsOf)] }), name),
    ).toBe(7);
  });

  test('takes a named DataSource', async () => {
    const app = await serve({
      providers: [handler('named', () => 'ran')],
      imports: [
        TypeOrmModule.forRoot({ name: 'jobs', type: 'postgres', url: db.url }),
        PgQueueModule.forRootAsync({
          inject: [getDataSourceToken('jobs')],
          useFactory: (dataSource) => ({ dataSource, listener }),
        }),
      ],
    });
    expect(await runOn(app, 'named')).toBe('ran');
  });
});

test('a job beats queues, which beats the decorator, which beats defaults', async () => {
  const app = await start({
    defaults: { maxAttempts: 2 },
    queues: {
      configured: { maxAttempts: 4 },
      decorated: { maxAttempts: undefined, concurrency: 1 },
    },
    providers: [
      handler('plain', attemptsOf, { maxAttempts: undefined }),
      handler('decorated', attemptsOf, { maxAttempts: 3 }),
      handler('configured', attemptsOf, { maxAttempts: 3 }),
    ],
  });
  const results = ['plain', 'decorated', 'configured'].map((name) => app.run(name));
  results.push(app.run('configured', null, { maxAttempts: 5 }));
  expect(await Promise.all(results)).toEqual([2, 3, 4, 5]);
});

test.each([
  [{ pollIntervall: 1 }, /"pollIntervall".*Did you mean "pollInterval"/],
  [{ defaults: { maxAtempts: 1 } }, /defaults.*Did you mean "maxAttempts"/],
  [{ queues: { email: { concurrency: 0 } } }, /queues.email.concurrency/],
  [{ defaults: { batch: { size: 5 } } }, /defaults.batch/],
  [{ queues: { email: { batch: { size: 5 } } } }, /queues.email.batch/],
  [{ workers: 'false' }, /workers/],
  [{ workers: ['emial'] }, /"emial".*Did you mean "email"/],
  [{ lease: 'long' }, /lease/],
  [{ around: true }, /around/],
  [{ dataSource: 'default' }, /dataSource/],
  [{ dataSource: new DataSource({ type: 'postgres' }) }, /initialized/],
  [{ listener: 'user:hunter2@db' }, /^(?!.*hunter2).*listener/],
  [{ listener: '' }, /listener must be .* or false\.$/],
  [{ listener: { url: db.directUrl } }, /listener.*connectionString/],
  [{ schema: 'pg_jobs' }, /schema/],
  [{ schema: 'a"; drop schema public; --' }, /schema/],
])('wrong option %# fails the boot with its name', async (options, message) => {
  await expect(start({ ...options, providers: [handler('email', () => 1)] })).rejects.toMatchObject(
    refusal('INVALID_OPTION', message),
  );
});

test('options for a queue with no handler draw a warning', async () => {
  const app = await start({ queues: { emial: {} }, providers: [handler('email', () => 1)] });
  expect(app.logs.join('\n')).toMatch(/queues names "emial".*Did you mean "email"/);
});

test('no DataSource, or a second import, fails the boot', async () => {
  await expect(serve({ imports: [PgQueueModule.forRoot()] })).rejects.toThrow(/no DataSource/);
  await expect(start({ imports: [PgQueueModule.forRoot()] })).rejects.toThrow(/more than once/);
});

test('workers: false only enqueues, and a list works only its queues', async () => {
  const providers = (pod) => ['listed', 'unlisted'].map((name) => handler(name, () => pod));
  const api = await start({ workers: false, providers: providers('api') });
  const { id } = await api.queue.enqueue('unlisted', null);
  await start({ workers: [defineQueue('listed')], providers: providers('some') });
  expect(await api.run('listed')).toBe('some');
  expect(await jobs('unlisted')).toMatchObject([{ state: 'ready', attempt: 0 }]);
  await start({ providers: providers('all') });
  expect(await api.queue.result(id)).toBe('all');
});

test('migrate: false says what to run, and works once that is done', async () => {
  const options = { schema: 'checked', providers: [handler('checked', () => 'ran')] };
  await expect(start({ ...options, migrate: false })).rejects.toMatchObject(
    refusal('SCHEMA_MISMATCH', /pg-queue migrate --schema checked/),
  );
  await (await start(options)).close();
  expect(await (await start({ ...options, migrate: false })).run('checked')).toBe('ran');
});

test('schemas with unusual names keep apps on one database apart', async () => {
  const schemas = ['Mixed-Case', 'mixed-case', 'select', 'public', 's'.repeat(50)];
  const apps = [];
  for (const schema of schemas) {
    apps.push(
      await start({ schema, typeorm: { poolSize: 2 }, providers: [handler('same', () => schema)] }),
    );
  }
  expect(await Promise.all(apps.map((app) => app.run('same', null, { delay: 50 })))).toEqual(
    schemas,
  );
  for (const schema of schemas) {
    expect(await db.query(`select result from "${schema}".jobs`)).toEqual([{ result: schema }]);
  }
});

test('the live table has its fillfactor and autovacuum options', async () => {
  await start();
  const [{ options }] = await db.query(
    `select reloptions::text as options from pg_class where oid = 'pgqueue.job'::regclass`,
  );
  expect(options).toMatch(/fillfactor=.*autovacuum_vacuum_scale_factor=/);
});
