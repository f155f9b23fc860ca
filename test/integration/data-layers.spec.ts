// The contract that every data layer and driver keeps.
import { randomBytes } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { inspect } from 'node:util';
import { jest } from '@jest/globals';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import fc from 'fast-check';
import {
  aesGcmCodec,
  defineChannel,
  defineQueue,
  Locks,
  Notifier,
  PermanentError,
  PgQueueModule,
  PgQueuePool,
  QueueAdmin,
  QueueService,
  ScheduleService,
  SharedValues,
} from 'nestjs-pg-queue';
import { drizzleLayer } from 'nestjs-pg-queue/drizzle';
import { kyselyLayer, postgresJsDialect } from 'nestjs-pg-queue/kysely';
import { prismaLayer } from 'nestjs-pg-queue/prisma';
import pg from 'pg';
import { z } from 'zod';
import {
  type Layer,
  LAYERS,
  NOTES,
  POOL_SIZE,
  postgresJs,
  queryLog,
} from '../fixtures/layers/layers.js';
import {
  createDatabase,
  disposable,
  gate,
  openPool,
  session,
  times,
  until,
} from '../support/index.js';
import { handler, jobReaches } from '../support/nest-app.js';
import { makeNestRequirable } from './requirable-nest.js';

await makeNestRequirable();
const { ClsModule } = jest.requireActual<any>('nestjs-cls');
const { ClsPluginTransactional, TransactionHost } = jest.requireActual<any>(
  '@nestjs-cls/transactional',
);

const db = await createDatabase();
const reader = openPool(db.directUrl, 1);
const rows = async (sql: string, ...values) => (await reader.query(sql, values)).rows;
const isPooled = db.url !== db.directUrl;
const listener = isPooled ? db.directUrl : undefined;
await rows('create table notes (text text primary key deferrable initially deferred)');

const notes = async () => (await rows('table notes order by 1')).map(({ text }) => text);
const waiting = async () =>
  (await rows(`select payload from pgqueue.jobs where queue = 'idle' order by id`)).map(
    (job) => job.payload,
  );
const DECLINED = new Error('declined');
const REFUSED = { code: 'NOT_IN_TRANSACTION' };

async function boot(options: object, { imports = [], providers = [] } = {}) {
  // No poll, so a job that starts was woken.
  const module = PgQueueModule.forRoot({ listener, pollInterval: '1h', ...options });
  @Module({ imports: [module, ...imports], providers })
  class App {}
  const logs: string[] = [];
  const write = (...parts) => void logs.push(parts.map(String).join(' '));
  const logger = { log: write, warn: write, error: write };
  const app = await NestFactory.createApplicationContext(App, { logger, abortOnError: false });
  return { app, logs, queue: app.get(QueueService), admin: app.get(QueueAdmin) };
}

/** `@nestjs-cls/transactional` on a layer, with its published adapter where we test with one. */
function clsOn(name: string, { root, transaction }: Layer) {
  @Module({ providers: [{ provide: 'client', useFactory: () => root }], exports: ['client'] })
  class Client {}
  const published = (library: string) =>
    jest.requireActual<any>(`@nestjs-cls/transactional-adapter-${library}`);
  let adapter: object = {
    connectionToken: 'client',
    optionsFactory: () => ({
      getFallbackInstance: () => root,
      wrapWithTransaction: (_, work, setTx) => transaction((tx) => (setTx(tx), work())),
    }),
  };
  if (name === 'Prisma') {
    adapter = new (published('prisma').TransactionalAdapterPrisma)({
      prismaInjectionToken: 'client',
    });
  } else if (name.startsWith('Drizzle')) {
    adapter = new (published('drizzle-orm').TransactionalAdapterDrizzleOrm)({
      drizzleInstanceToken: 'client',
      defaultTxOptions: { isolationLevel: 'read committed' },
    });
  }
  return ClsModule.forRoot({
    plugins: [new ClsPluginTransactional({ imports: [Client], adapter })],
  });
}

// To a pooler, the manual's recipes look the same as Kysely.
const NAMES = Object.keys(LAYERS).filter((name) => !isPooled || !/MikroORM|Sequelize/.test(name));
/** Those whose transactions we see on their connection. */
const TAPPED = ['TypeORM', 'pg'];

describe.each(NAMES)('%s', (name) => {
  let layer: Layer, app, logs: string[], queue: QueueService, admin: QueueAdmin;
  let handle: (job: any, batch?: any) => unknown;
  const note = async (tx, text: string) =>
    layer.insert?.(tx, text) ?? layer.run(tx, `insert into notes values ('${text}')`);
  const idle = (payload: unknown, manager?) => queue.enqueue('idle', payload, { manager });
  const declining = (work: (tx: any) => Promise<unknown>) =>
    expect(
      layer.transaction((tx) => work(tx).then(() => Promise.reject(DECLINED))),
    ).rejects.toThrow('declined');

  /** Runs one job to its end. */
  async function run(work: typeof handle, payload: unknown = null, queueName = 'work') {
    handle = work;
    const { id } = await queue.enqueue(queueName, payload);
    return until(async () => {
      const job = await admin.getJob(id);
      return ['completed', 'dead'].includes(job.state) && job;
    });
  }

  beforeAll(async () => {
    layer = await LAYERS[name](db.url);
    const call = (job, batch) => handle(job, batch);
    const providers = [
      handler('work', call, { maxAttempts: 1, abortGrace: 1 }),
      // A queue logs only its first few failures in a while.
      handler('logged', call, { maxAttempts: 1 }),
      handler('batch', call, { maxAttempts: 1, batch: { size: 2, wait: '1m' } }),
    ];
    const beforeEnqueue = (job) => void (job.meta.layer = name);
    ({ app, logs, queue, admin } = await boot(
      { ...layer.options, beforeEnqueue },
      { providers, imports: [clsOn(name, layer)] },
    ));
    expect(logs.join()).not.toMatch(/ends the process|This version of/);
  });
  beforeEach(async () => {
    await rows(`delete from notes`);
    await admin.deleteMany({ queue: 'idle', state: 'ready' });
    queryLog.length = 0;
  });
  afterAll(async () => {
    await app?.close();
    await layer.close();
  });

  test('a job commits and rolls back with the transaction, before or after its first write', async () => {
    await layer.transaction((tx) => note(tx, 'kept').then(() => idle('after', tx)));
    await layer.transaction((tx) => Promise.all([idle('before', tx), idle('beside', tx)]));
    await declining((tx) => idle('dropped', tx).then(() => note(tx, 'dropped')));
    expect([await notes(), await waiting()]).toEqual([['kept'], ['after', 'before', 'beside']]);
    const { jobs } = await admin.listJobs({ queue: 'idle' });
    expect(jobs.map((job) => job.meta)).toEqual(times(3, () => ({ layer: name })));
  });

  test('shared values commit and roll back with the transaction', async () => {
    const values = app.get(SharedValues);
    const [text, count] = [`${name} "text"`, `${name} count`];
    await layer.transaction(async (manager) => {
      await values.set(text, 'kept', { manager, ttl: '1h' });
      expect(await values.increment(count, 2, { manager })).toBe(2);
    });
    await declining(async (manager) => {
      expect(await values.take(text, { manager })).toBe('kept');
      expect(await values.deleteByPrefix(count, { manager })).toBe(1);
      expect(await values.getMany([text, count], { manager })).toEqual([undefined, undefined]);
      expect(await values.get(text, { manager })).toBeUndefined();
    });
    const read = () => values.getMany([text, count]);
    const locks = app.get(Locks);
    await layer.transaction(async (manager) => {
      await locks.run(name, () => 1, { manager });
      await expect(locks.run(name, read, { wait: 0 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    });
    expect(await locks.run(name, read, { wait: 0 })).toEqual(['kept', 2]);
  });

  test('a savepoint takes only its own jobs with it', async () => {
    await layer.transaction(async (tx) => {
      await idle('outer', tx);
      if (layer.savepoint) {
        await layer.savepoint(tx, (inner) => idle('inner', inner));
        const dropped = layer.savepoint(tx, (inner) =>
          idle('dropped', inner).then(() => Promise.reject(DECLINED)),
        );
        return expect(dropped).rejects.toThrow('declined');
      }
      await layer.run(tx, 'savepoint one');
      await idle('dropped', tx);
      await layer.run(tx, 'rollback to one');
      await idle('inner', tx);
    });
    expect(await waiting()).toEqual(['outer', 'inner']);
  });

  test('a savepoint takes with it the calls that were still on their way', async () => {
    const byHand = (tx, work) =>
      layer
        .run(tx, 'savepoint one')
        .then(() => work(tx))
        .finally(() => layer.run(tx, 'rollback to one'));
    const around = (savepoint) => async (tx) => {
      const checked = gate<boolean>();
      const Slow = defineQueue('idle', { schema: z.string().refine(async () => checked) });
      const calls = [];
      const failed = savepoint(tx, async (manager) => {
        calls.push(queue.enqueue(Slow, 'slow', { manager }).catch(() => undefined));
        await nextTurn();
        calls.push(...times(4, (n) => idle(n, manager).catch(() => undefined)));
        await layer.run(manager, 'select 1');
        throw DECLINED;
      });
      await expect(failed).rejects.toThrow('declined');
      // postgres.js may answer the rollback along with a call, and this one would then count as earlier.
      if (name.endsWith('.js')) await nextTurn();
      await idle('after', tx);
      checked.open(true);
      await Promise.all(calls);
    };
    await layer.transaction(around(layer.savepoint ?? byHand));
    await layer.transaction(around(byHand));
    await run((job) => job.completeWith(around(byHand)));
    expect(await waiting()).toEqual(['after', 'after', 'after']);
  });

  test('a commit wakes a worker though the transaction stayed open', async () => {
    const started = gate();
    handle = (job) => started.open(job.payload);
    await layer.transaction(async (tx) => {
      await queue.enqueue('work', 'late', { manager: tx });
      await layer.run(tx, 'select pg_sleep(0.2)::text');
    });
    expect(await started).toBe('late');
  });

  test('any payload arrives as it was sent', async () => {
    const odd = [
      '\0',
      '\ud800',
      '$1 ? :x \\ "\' $$',
      '2026-01-01T00:00:00.000Z',
      '{"a":1}',
      2 ** 53 - 1,
      false,
      null,
    ];
    const typed = { prisma__type: 'bigint', prisma__value: '1', $type: 'Raw' };
    const generated = fc.sample(fc.jsonValue({ stringUnit: 'binary' }), { seed: 7, numRuns: 20 });
    const payloads = JSON.parse(JSON.stringify([...odd, typed, ...generated]));
    await layer.transaction(async (tx) => {
      for (const payload of payloads) await idle(payload, tx);
    });
    expect(await waiting()).toEqual(payloads);
  });

  test('every call that takes a manager joins the transaction', async () => {
    const [schedules, notifier] = [app.get(ScheduleService), app.get(Notifier)];
    const stored = defineChannel(`stored-${name.replace(/\W/g, '')}`, { keepFor: '1m' });
    const heard = [];
    const subscriptions = await Promise.all(
      ['plain', stored].map((channel) =>
        notifier.subscribe(channel, (event) => void heard.push(event.payload)),
      ),
    );
    const [updated, cancelled, deleted] = await queue.enqueueMany(
      'idle',
      ['updated', 'cancelled', 'deleted'].map((payload) => ({ payload })),
    );
    const calls = (mark: string) => async (manager) => {
      const via = { manager };
      await queue.enqueueMany(
        'idle',
        [
          { payload: 'many', unique: 'one' },
          { payload: 'twin', unique: 'one' },
        ],
        via,
      );
      await queue.enqueueFlow({ only: { queue: 'idle', payload: 'flow' } }, via);
      expect(await queue.publish('unheard', 1, via)).toEqual([]);
      expect(await queue.sendTo(updated.id, 'message', 1, via)).toBe(true);
      expect(await admin.update(updated.id, { payload: 'new' }, via)).toBe(true);
      expect(await admin.cancel(cancelled.id, via)).toBe(true);
      expect(await admin.retry(cancelled.id, via)).toBe(true);
      expect(await admin.delete(deleted.id, via)).toBe(true);
      await schedules.upsert('yearly', { queue: 'idle', cron: '0 0 1 1 *', payload: 'tick' }, via);
      expect(await schedules.pause('yearly', via)).toBe(true);
      expect(await schedules.resume('yearly', via)).toBe(true);
      await schedules.runNow('yearly', via);
      expect(await schedules.remove('yearly', via)).toBe(true);
      await notifier.notify('plain', mark, via);
      await notifier.notify(stored, mark, via);
    };
    await declining(calls('dropped'));
    expect(await waiting()).toEqual(['updated', 'cancelled', 'deleted']);
    await layer.transaction(calls('kept'));
    expect(await waiting()).toEqual(['new', 'cancelled', 'many', 'flow', 'tick']);
    await until(() => heard.length >= 2);
    expect(heard).toEqual(['kept', 'kept']);
    for (const one of subscriptions) one.unsubscribe();
  });

  test('calls join an ambient transaction', async () => {
    const host = app.get(TransactionHost);
    await host.withTransaction(() => idle('kept'));
    const declined = host.withTransaction(() =>
      idle('dropped').then(() => Promise.reject(DECLINED)),
    );
    await expect(declined).rejects.toThrow('declined');
    await idle('alone');
    expect(await waiting()).toEqual(['kept', 'alone']);
  });

  test.each(['completeWith', 'step'])(
    'the transaction of a %s is the ambient one',
    async (call) => {
      const host = app.get(TransactionHost);
      const service = (text: string) =>
        host.withTransaction(() => note(host.tx, text).then(() => idle(text)));
      for (const fate of ['kept', 'dropped']) {
        const ended = gate();
        let late: Promise<unknown>;
        const { state } = await run((job) => {
          const work = async () => {
            await service(fate);
            await job.step('apart', () => service(`apart, ${fate}`));
            late = ended.then(() => service(`late, ${fate}`)).catch((error) => error.code);
            if (fate === 'dropped') throw DECLINED;
          };
          const done =
            call === 'step' ? job.step('own', work, { transaction: true }) : job.completeWith(work);
          return done.finally(ended.open);
        });
        expect(state).toBe(fate === 'kept' ? 'completed' : 'dead');
        await late;
      }
      const kept = ['apart, dropped', 'apart, kept', 'kept', 'late, kept'];
      expect([(await notes()).sort(), (await waiting()).sort()]).toEqual([kept, kept]);
    },
  );

  test("the root client, an ended transaction and another library's are refused", async () => {
    const { ended } = await layer.transaction(async (tx) => ({ ended: tx }));
    const foreign =
      name === 'pg' ? { $queryRawUnsafe: () => [] } : (await session(db.directUrl, 'begin')).client;
    for (const manager of [layer.root, ended, foreign, null, 'text']) {
      await expect(idle('refused', manager)).rejects.toMatchObject(REFUSED);
    }
    expect(await waiting()).toEqual([]);
  });

  test("a call stays out of the next transaction on its own one's connection", async () => {
    const [checked, full, done] = [gate<boolean>(), gate(), gate()];
    const Slow = defineQueue('idle', { schema: z.string().refine(async () => checked) });
    const { ended, late } = await layer.transaction(async (tx) => ({
      ended: tx,
      late: queue.enqueue(Slow, 'late', { manager: tx }),
    }));
    let open = 0;
    const next = times(POOL_SIZE, (n) =>
      layer.transaction(async (tx) => {
        await note(tx, `next ${n}`);
        if (++open === POOL_SIZE) full.open();
        await done;
      }),
    );
    await full;
    checked.open(true);
    // With plain pg, the ended transaction and the next are one and the same object.
    const calls = name === 'pg' ? [late] : [late, idle('ended', ended)];
    const outcomes = await Promise.allSettled(calls);
    done.open();
    await Promise.all(next);
    expect(outcomes).toMatchObject(calls.map(() => ({ reason: REFUSED })));
    expect(await waiting()).toEqual([]);
  });

  if (name === 'pg') {
    test("calls that wait their turn at a rollback stay out of the client's next transaction", async () => {
      const { client } = await session(db.url, 'begin');
      const calls = Promise.allSettled(times(6, (n) => idle(n, client)));
      await client.query('rollback');
      await client.query('begin');
      await Promise.all([idle('next', client), calls]);
      await client.query('commit');
      expect(await waiting()).toEqual(['next']);
    });
  }

  if (name === 'Drizzle on pg') {
    test('an ended transaction of the primary under withReplicas stays out of the next', async () => {
      const { drizzle } = await import('drizzle-orm/node-postgres');
      const { withReplicas } = await import('drizzle-orm/pg-core');
      const both = withReplicas(drizzle(openPool(db.url, 1)), [layer.root]);
      drizzleLayer(both);
      const ended = await both.$primary.transaction(async (tx) => tx);
      await both.transaction(() => expect(idle('late', ended)).rejects.toMatchObject(REFUSED));
    });

    test("a savepoint that outlives its transaction stays out of the connection's next", async () => {
      const [inside, next] = [gate<object>(), gate()];
      let savepoint;
      await declining((tx) => {
        savepoint = layer.savepoint(tx, async (inner) => (inside.open(inner), next));
        return Promise.resolve(inside);
      });
      await layer.transaction(async () => {
        await expect(idle('late', await inside)).rejects.toMatchObject(REFUSED);
      });
      next.open();
      await savepoint.catch(() => undefined);
    });
  }

  test("the app's DEALLOCATE ALL fails no later call", async () => {
    await layer.transaction(async (tx) => {
      await idle('before', tx);
      await layer.run(tx, 'deallocate all');
      await idle('after', tx);
    });
    expect(await waiting()).toEqual(['before', 'after']);
  });

  test('transactions that fill the pool can all enqueue', async () => {
    const full = gate();
    let open = 0;
    const one = () =>
      layer.transaction(async (tx) => {
        if (++open === POOL_SIZE) full.open();
        await full;
        await idle('full', tx);
      });
    await Promise.all(times(POOL_SIZE + 2, one));
    expect(await waiting()).toHaveLength(POOL_SIZE + 2);
  });

  test("a statement that fails has Postgres's reason and no payload", async () => {
    let error;
    const failing = layer.transaction(async (tx) => {
      await layer.run(tx, 'set transaction read only');
      throw (error = await idle('a-secret-payload', tx).catch((thrown) => thrown));
    });
    await failing.catch(() => undefined);
    expect(error.code).toBe('DATABASE_ERROR');
    expect(error.message).toMatch(/read-only transaction.*25006/);
    const printed = inspect([error, queryLog], {
      depth: 9,
      maxArrayLength: null,
    });
    expect(printed).not.toContain('a-secret-payload');
    expect(printed.includes('enqueue_one')).toBe(/Kysely|Drizzle/.test(name));
  });

  test("completeWith commits the writes, the calls inside and the job's result together", async () => {
    const job = await run((job) =>
      job.completeWith(async (tx) => {
        await note(tx, 'done');
        await idle('named', tx);
        await idle('implied');
        return { total: 1 };
      }),
    );
    expect([job.result, await notes(), await waiting()]).toEqual([
      { total: 1 },
      ['done'],
      ['named', 'implied'],
    ]);
  });

  test("completeWith has its timeouts, and may return its library's result of a write", async () => {
    const write = `insert into notes select current_setting('lock_timeout')`;
    const { id, state } = await run((job) => job.completeWith((tx) => layer.run(tx, write)));
    expect([state, await notes()]).toEqual(['completed', ['1min']]);
    await queue.result(id);
    expect(logs.join()).not.toContain('is not JSON');
  });

  if (/Prisma|Kysely on pg|Drizzle on pg/.test(name)) {
    test("completeWith's transaction builds queries as the library's own does", async () => {
      const { sql } = await import('kysely');
      const read = {
        Prisma: async (tx) =>
          tx.note.findMany({ where: { text: { equals: tx.note.fields.text } } }),
        'Kysely on pg': async (tx) => {
          const inner = tx.selectFrom('notes').select(tx.fn.max('text').as('text'));
          const outer = tx.with('last', () => inner).selectFrom(inner.as('one'));
          return (await sql`select * from ${outer.selectAll().as('two')}`.execute(tx)).rows;
        },
        'Drizzle on pg': async (tx) => {
          const one = tx.select().from(NOTES).as('one');
          const two = tx.$with('two').as(tx.select({ text: one.text }).from(one));
          return tx.with(two).select().from(two).union(tx.select().from(NOTES));
        },
      }[name];
      const job = await run((job) => job.completeWith((tx) => note(tx, 'a').then(() => read(tx))));
      expect([job.errors, job.result]).toEqual([[], [{ text: 'a' }]]);
    });
  }

  test("a step may return its library's result of a write", async () => {
    const { state } = await run(async (job) => {
      await job.step('write', (tx) => note(tx, 'kept'), { transaction: true });
    });
    expect([state, await notes()]).toEqual(['completed', ['kept']]);
  });

  if (TAPPED.includes(name)) {
    test('a call after a ROLLBACK that is still on its way is refused', async () => {
      await declining(async (tx) => {
        await idle('dropped', tx);
        const rollback = layer.run(tx, 'rollback');
        await nextTurn();
        await expect(idle('refused', tx)).rejects.toMatchObject(REFUSED);
        await rollback;
      });
      expect(await waiting()).toEqual([]);
    });
  }

  if (TAPPED.includes(name) || name.endsWith('PgQueuePool')) {
    test('completeWith takes no more round trips than its bare transaction', async () => {
      const spies = ['query', 'parse'].map((one) => jest.spyOn(pg.Connection.prototype, one));
      await run((job) => job.completeWith(() => 'a-secret-result'));
      await run((job) => job.completeWith(() => 'a-secret-result'));
      const [simple, parsed] = spies.map((spy) => spy.mock.calls.map(([sql]) => sql.text ?? sql));
      for (const spy of spies) spy.mockRestore();
      expect(
        simple.filter((sql) => /^(begin|start transaction);\s+set local/i.test(sql)),
      ).toHaveLength(2);
      // A module's first transaction sends its COMMIT apart.
      expect(parsed).toContain('COMMIT');
      expect([simple, parsed].join()).not.toContain('a-secret-result');
    });
  }

  // Sequelize's statements do not go through its transaction, so nothing shows them to us.
  if (name !== 'Sequelize') {
    test('completeWith waits for the writes and calls that were not awaited', async () => {
      const bill = async (tx) => {
        for (const payload of ['a', 'b', 'c']) await idle(payload);
        for (const text of ['d', 'e', 'f']) await note(tx, text);
        await idle('g');
      };
      await run((job) => job.completeWith((tx) => void bill(tx).catch(() => undefined)));
      expect([await waiting(), await notes()].map(String)).toEqual(['a,b,c,g', 'd,e,f']);
    });

    test.each(['commit', 'rollback'])("nothing follows a callback's own %s", async (end) => {
      const job = await run((job) =>
        job.completeWith(async (tx) => {
          await note(tx, 'before');
          await layer.run(tx, end).catch(() => undefined);
          await note(tx, 'after').catch(() => undefined);
        }),
      );
      expect([job.errors[0].message, await notes()]).toEqual([
        expect.stringContaining(`${end.toUpperCase()} of its own`),
        [],
      ]);
    });
  }

  const kill =
    'select pg_terminate_backend(pid, 9000) from pg_locks where relation = $1::regclass and database = (select oid from pg_database where datname = current_database())';
  const troubles: [string, (tx: any) => Promise<unknown>][] = [
    ['throws', () => Promise.reject(DECLINED)],
    ['swallows an SQL error', (tx) => layer.run(tx, 'select 1 / 0').catch(() => undefined)],
    ['commits by hand', (tx) => layer.run(tx, 'commit')],
    ['hides a commit', (tx) => layer.run(tx, '/* done */ commit')],
    ['commits in a script', (tx) => layer.run(tx, 'select 1; commit; begin')],
    ['rolls back by hand', (tx) => layer.run(tx, 'rollback')],
    ['breaks a deferred constraint', (tx) => note(tx, 'dropped')],
    ['loses its connection', () => rows(kill, 'notes')],
    [
      'loses its connection in a statement',
      (tx) => layer.run(tx, 'select pg_terminate_backend(pg_backend_pid())'),
    ],
  ];
  if (name === 'pg') {
    const commit = (tx) => new Promise((done) => tx.query('commit', done));
    troubles.push(['commits with a callback', commit]);
  }
  test.each(troubles)('a completeWith that %s completes nothing', async (_, trouble) => {
    const job = await run((job) =>
      job.completeWith(async (tx) => {
        await note(tx, 'dropped');
        await idle('dropped');
        await trouble(tx);
      }),
    );
    expect([job.state, await notes(), await waiting()]).toEqual(['dead', [], []]);
    expect(
      (await run((job) => job.completeWith((tx) => note(tx, 'next').then(() => 1)))).result,
    ).toBe(1);
  });

  if (TAPPED.includes(name)) {
    test('a callback that releases its connection leaves no write for the next taker', async () => {
      await run((job) =>
        job.completeWith(async (tx) => {
          await note(tx, 'dropped');
          await tx.release();
          await layer.transaction((next) => note(next, 'next'));
          throw DECLINED;
        }),
      );
      expect(await notes()).toEqual(['next']);
    });
  }

  test("a callback's error outlasts a ROLLBACK that fails", async () => {
    const job = await run((job) =>
      job.completeWith(async (tx) => {
        await layer.run(tx, 'select pg_terminate_backend(pg_backend_pid())').catch(() => undefined);
        throw DECLINED;
      }),
    );
    // postgres.js gives the transaction up before the callback throws.
    expect(job.errors[0].message).toMatch(
      name.endsWith('.js') ? /declined|connection/i : /declined/,
    );
  });

  test('a callback that outlives its attempt writes nothing', async () => {
    const [early, late, outcomes] = [gate(), gate(), gate<any[]>()];
    const work = async (tx) => {
      await note(tx, 'early');
      early.open();
      await late;
      outcomes.open(await Promise.allSettled([note(tx, 'late'), idle('late', tx), idle('late')]));
    };
    handle = (job) => job.completeWith(work);
    const { id } = await queue.enqueue('work', null);
    await early;
    await admin.cancel(id);
    // This waits for the rollback.
    await reader.query('begin; lock notes; commit');
    late.open();
    expect((await outcomes).map(({ status }) => status)).toEqual(times(3, () => 'rejected'));
    expect([await notes(), await waiting()]).toEqual([[], []]);
  });

  test("the log of a handler's failed statement holds no payload", async () => {
    const fails = (job) => job.completeWith((tx) => layer.run(tx, `select '${job.payload}'::int`));
    await run(fails, 'a-secret-payload', 'logged');
    await until(() => logs.some((line) => line.includes('invalid input syntax')));
    expect(logs.join()).not.toContain('a-secret-payload');
  });

  test("a job's history has the reason for a failed write, and not its values", async () => {
    const value = randomBytes(8).toString('hex');
    const refused = await run((job) =>
      job.completeWith((tx) =>
        layer.run(tx, 'set transaction read only').then(() => note(tx, value)),
      ),
    );
    const stored = [JSON.stringify(refused.errors)];
    expect(stored[0]).toContain('read-only transaction');
    // Reversed, since Drizzle's error has the statement's text.
    const cast = `select reverse('${[...value].reverse().join('')}x')::int`;
    const unreadable = await run((job) => job.completeWith((tx) => layer.run(tx, cast)));
    stored.push(JSON.stringify(unreadable.errors));
    expect(stored[1]).toContain('for type integer: [masked]');
    // No English rule knows these words, which stand for those of another language.
    const unworded = cast.replace(`x')::int`, `z')::bit`);
    stored.push(
      JSON.stringify(
        (await run((job) => job.completeWith((tx) => layer.run(tx, unworded)))).errors,
      ),
    );
    expect(stored[2]).toContain('[masked] is not a valid binary digit');
    if (name === 'Prisma') {
      const { errors } = await run(() => layer.root.note.create({ data: { txet: value } }));
      expect(errors[0].message).toMatch(/note.create.*Argument `text` is missing/);
      stored.push(JSON.stringify(errors));
    }
    expect([stored, logs].join()).not.toContain(value);
  });

  test('a batch completes with its writes', async () => {
    handle = (jobs, batch) =>
      batch.completeWith(async (tx) => {
        for (const job of jobs) await note(tx, job.payload);
      });
    const jobs = await queue.enqueueMany('batch', [{ payload: 'a' }, { payload: 'b' }]);
    for (const { id } of jobs) await jobReaches(admin, id, 'completed');
    expect(await notes()).toEqual(['a', 'b']);
  });

  test('a transactional step and its compensation each commit once', async () => {
    await run(async (job) => {
      const compensate = (result, tx) => note(tx, `undid ${result}`);
      await job.step('book', (tx) => note(tx, 'booked').then(() => 'seat'), {
        transaction: true,
        compensate,
      });
      await job.sleep('nap', 1);
      const failing = (tx) =>
        note(tx, 'dropped').then(() => Promise.reject(new PermanentError('no')));
      await job.step('pay', failing, { transaction: true });
    });
    await until(async () => (await notes()).length > 1);
    expect(await notes()).toEqual(['booked', 'undid seat']);
  });

  test("a refusal at a step's commit reaches its catch", async () => {
    const twice = (tx) =>
      note(tx, 'same')
        .then(() => note(tx, 'same'))
        .then(() => 'stored');
    const job = await run((job) =>
      job.step('book', twice, { transaction: true }).catch(() => 'refused'),
    );
    expect([job.result, await notes()]).toEqual(['refused', []]);
  });

  test('a codec encodes what its transactions store', async () => {
    const codec = aesGcmCodec([randomBytes(32)]);
    const pay = (job) => job.completeWith((tx) => note(tx, job.payload).then(() => 'a-result'));
    const coded = await boot({ ...layer.options, codec }, { providers: [handler('coded', pay)] });
    try {
      const { id } = await layer.transaction((manager) =>
        coded.queue.enqueue('coded', 'a-payload', { manager }),
      );
      expect([await coded.queue.result(id), await notes()]).toEqual(['a-result', ['a-payload']]);
      const stored = await rows('select payload, result from pgqueue.jobs where id = $1', id);
      expect(JSON.stringify(stored)).not.toMatch(/a-payload|a-result|^\[]/);
    } finally {
      await coded.app.close();
    }
  });
});

// A pooler changes none of these.
if (!isPooled)
  describe('setting up', () => {
    let prisma: Layer, other;
    beforeAll(async () => {
      other = await createDatabase();
      prisma = await LAYERS.Prisma(db.url);
      disposable(prisma.close);
    });

    test.each<[string, () => object | Promise<object>, RegExp]>([
      ['nothing to connect to', () => ({}), /Without TypeORM, set the option connection/],
      [
        'a layer with no connection',
        () => ({ ...prisma.options, connection: undefined }),
        /needs the option connection/,
      ],
      [
        'a client as the layer',
        () => ({ connection: db.url, dataLayer: prisma.root }),
        /not the client itself/,
      ],
      [
        'a client as the connection',
        () => ({ connection: prisma.root }),
        /connection must be a postgres:/,
      ],
      [
        'a layer on another database',
        async () => ({
          ...prisma.options,
          connection: other.url,
          listener: false,
        }),
        /dataLayer \(Prisma\) is on the database/,
      ],
      [
        'a layer that changes values',
        () => {
          const layer = prismaLayer(prisma.root);
          const query = (tx, sql) => layer.query(tx, sql, ['{}']);
          return { connection: db.url, dataLayer: { ...layer, query } };
        },
        /did not pass a text/,
      ],
    ])('%s fails the boot by name', async (_, options, message) => {
      await expect(boot(await options())).rejects.toThrow(message);
    });

    test('ambient transactions that no module can join fail the boot, unless currentManager is set', async () => {
      const imports = () => [clsOn('Prisma', prisma)];
      await expect(boot({ connection: db.url }, { imports: imports() })).rejects.toThrow(
        '@Transactional()',
      );
      const { app } = await boot(
        { connection: db.url, currentManager: () => undefined },
        { imports: imports() },
      );
      await app.close();
    });

    test('a TransactionHost that lacks what we use of it fails the boot', async () => {
      const providers = [class TransactionHost {}];
      await expect(boot({ connection: db.url }, { providers })).rejects.toThrow('lacks one of tx');
    });

    test.each(['pg', 'Prisma'])(
      "a transaction of %s on another database is refused, though that has the queue's schema",
      async (name) => {
        const [here, there] = [await LAYERS[name](db.url), await LAYERS[name](other.url)];
        const apps = [await boot(here.options), await boot(there.options)];
        const enqueue = (manager) => apps[0].queue.enqueue('idle', 1, { manager });
        await expect(there.transaction(enqueue)).rejects.toThrow('on another database');
        await Promise.all(apps.map(({ app }) => app.close()));
        await Promise.all([here.close(), there.close()]);
      },
    );

    test('Kysely on a pool that we cannot guard fails the boot by name', async () => {
      const { Kysely, PostgresDialect } = await import('kysely');
      const pool = new pg.Pool({ connectionString: db.url });
      const kysely = new Kysely({ dialect: new PostgresDialect({ pool }) });
      const on = (dataLayer) => boot({ connection: db.url, dataLayer });
      await expect(on(kyselyLayer(kysely))).rejects.toThrow('kyselyLayer(db, pool)');
      await (await on(kyselyLayer(kysely, pool))).app.close();
      await kysely.destroy();
    });

    test('our dialect for postgres.js counts, streams, pins and goes on after a savepoint', async () => {
      const { Kysely, sql } = await import('kysely');
      const kysely = new Kysely<any>({ dialect: postgresJsDialect(await postgresJs(db.url)) });
      const fail = (tx) => sql`select 1 / 0`.execute(tx).catch(() => undefined);
      const insert = (tx, text) => tx.insertInto('notes').values({ text }).executeTakeFirst();
      await rows('delete from notes');
      const tx = await kysely.startTransaction().setIsolationLevel('serializable').execute();
      const saved = await tx.savepoint('one').execute();
      await fail(saved);
      await saved.rollbackToSavepoint('one').execute();
      expect((await insert(tx, 'kept')).numInsertedOrUpdatedRows).toBe(1n);
      await tx.commit().execute();
      const spoilt = kysely.transaction().execute((tx) => insert(tx, 'lost').then(() => fail(tx)));
      await expect(spoilt).rejects.toThrow('division by zero');
      await kysely.connection().execute(async (one) => {
        await sql`create temp view mine as table notes`.execute(one);
        const streamed = [];
        await one.transaction().execute(async (tx) => {
          for await (const row of tx.selectFrom('mine').selectAll().stream()) streamed.push(row);
        });
        expect(streamed).toEqual([{ text: 'kept' }]);
      });
      await kysely.destroy();
    });

    test('our values arrive whole if plain objects are sent as JSON, as postgres.js 4 does', async () => {
      const { default: postgres } = await import('postgres');
      const { drizzle } = await import('drizzle-orm/postgres-js');
      const serialize = (value) =>
        value.constructor === Object ? JSON.stringify(value) : '' + value;
      const client = postgres(db.url, {
        types: { text: { to: 25, from: [], serialize, parse: String } },
      });
      const layer = drizzleLayer(drizzle(client));
      const echo = layer.transaction((tx) => layer.query(tx, 'select $1::text as reply', ['text']));
      expect([...(await echo.finally(() => client.end()))]).toEqual([{ reply: 'text' }]);
    });

    test("a PgQueuePool can be made from another's options", async () => {
      const pool = new PgQueuePool(new PgQueuePool({ connectionString: db.url }).options);
      expect((await pool.query('select 1').finally(() => pool.end())).rowCount).toBe(1);
    });

    test('a DEALLOCATE ALL sent past TypeORM fails no call', async () => {
      const { options, transaction, close } = await LAYERS.TypeORM(db.url);
      const { app, queue } = await boot(options);
      await transaction(async (manager) => {
        const client = await manager.queryRunner.connect();
        const enqueue = () => queue.enqueue('unseen', null, { manager });
        await enqueue();
        await client.query('deallocate all');
        await expect(enqueue()).resolves.toHaveProperty('id');
      });
      await app.close();
      await close();
    });

    test("with pg's pipeline, a call behind a ROLLBACK is refused", async () => {
      const pool = new pg.Pool({ connectionString: db.url, pipeline: true } as pg.PoolConfig);
      const { app, queue } = await boot({ connection: pool });
      const manager = await pool.connect();
      const enqueue = () => queue.enqueue('piped', null, { manager });
      await manager.query('begin');
      await enqueue();
      const rollback = manager.query('rollback');
      await expect(enqueue()).rejects.toMatchObject(REFUSED);
      await rollback;
      expect(await rows(`select from pgqueue.jobs where queue = 'piped'`)).toEqual([]);
      manager.release();
      await app.close();
      await pool.end();
    });

    test('a transaction that Prisma has timed out is no completion', async () => {
      const waitForTimeout = (job) =>
        job.completeWith(async (tx) => {
          await tx.note.create({ data: { text: 'timed out' } });
          await until(
            () =>
              tx.note.count().then(
                () => false,
                () => true,
              ),
            { interval: 250 },
          );
        });
      const { app, queue, admin } = await boot(
        { connection: db.url, dataLayer: prismaLayer(prisma.root, { timeout: 2000 }) },
        { providers: [handler('slow', waitForTimeout, { maxAttempts: 1 })] },
      );
      await jobReaches(admin, (await queue.enqueue('slow', null)).id, 'dead');
      expect(await notes()).not.toContain('timed out');
      await app.close();
    });

    test("our pool outlasts the app's shutdown hooks, and a last commit still wakes another process", async () => {
      const started = gate();
      const worker = await boot(
        { connection: db.url },
        { providers: [handler('last', () => started.open())] },
      );
      let farewell;
      const goodbye = {
        onApplicationShutdown: () => (farewell = queue.enqueue('idle', 'farewell')),
      };
      const { app, queue } = await boot(prisma.options, {
        providers: [{ provide: 'goodbye', useValue: goodbye }],
      });
      await prisma.transaction((manager) => queue.enqueue('last', null, { manager }));
      await app.close();
      await started;
      expect(await farewell).toMatchObject({ duplicate: false });
      await expect(queue.enqueue('idle', null)).rejects.toMatchObject({ code: 'CLOSED' });
      await worker.app.close();
    });
  });
