import { getEventListeners } from 'node:events';
import { Controller, Get, Inject, Param, Sse } from '@nestjs/common';
import { PgQueueModule, QueueAdmin, QueueService } from 'nestjs-pg-queue';
import { firstValueFrom, map } from 'rxjs';
import { gate, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { countCalls, jobsHarness, refusal } from './jobs-harness.js';

const { db, listener, start, serve, typeOrm, job: jobRow, reaches } = await jobsHarness();

/** Everything that a watch has emitted so far. */
function record(queue, id) {
  const updates = [];
  const done = queue.watch(id).forEach((update) => updates.push(update));
  return { updates, done, sees: (check) => until(() => updates.length && check(updates.at(-1))) };
}

describe('result', () => {
  test('reaches callers in another app, early or late, and tells null from no result', async () => {
    const { queue } = await start();
    const values = [{ a: [1] }, null, undefined, 0];
    const enqueued = await queue.enqueueMany(
      'value',
      values.map((_, payload) => ({ payload })),
    );
    const results = () => Promise.all(enqueued.map(({ id }) => queue.result(id)));
    const early = results();
    await start({ providers: [handler('value', (job) => values[job.payload])] });
    expect(await early).toStrictEqual(values);
    expect(await results()).toStrictEqual(values);
  });

  test('reaches a waiting caller even with keepFor 0, but not a late one', async () => {
    const { queue } = await start();
    const [waited, missed] = await queue.enqueueMany('brief', [{ payload: 1 }, { payload: 2 }]);
    const result = queue.result(waited.id);
    await firstValueFrom(queue.watch(waited.id));
    await start({ providers: [handler('brief', (job) => job.payload, { keepFor: 0 })] });
    expect(await result).toBe(1);
    await until(async () => !(await jobRow(missed.id)));
    await expect(queue.result(missed.id)).rejects.toMatchObject(
      refusal('JOB_NOT_FOUND', /keepFor/),
    );
  });

  test('rejects when the job is cancelled or deleted, or never was', async () => {
    const { app, queue } = await start();
    for (const [action, code] of [
      ['cancel', 'JOB_CANCELLED'],
      ['delete', 'JOB_NOT_FOUND'],
    ]) {
      const { id } = await queue.enqueue('unserved', null);
      const ended = queue.result(id).catch((error) => error.code);
      await firstValueFrom(queue.watch(id));
      await app.get(QueueAdmin)[action](id);
      expect(await ended).toBe(code);
    }
    for (const id of ['999999', '', '0', '1,2', "1'", '9'.repeat(30)]) {
      await expect(queue.result(id)).rejects.toMatchObject(refusal('JOB_NOT_FOUND'));
    }
    await expect(queue.result(1)).rejects.toMatchObject(refusal('INVALID_OPTION', /id/));
  });

  test('gives up on a timeout, a signal or the close, and the job goes on', async () => {
    const { queue, close } = await start();
    const { id } = await queue.enqueue('unserved', null);
    const codeOf = (options?) => queue.result(id, options).catch((error) => error.code);
    const controller = new AbortController();
    const [aborted, closed] = [codeOf({ signal: controller.signal }), codeOf()];
    expect(await codeOf({ timeout: '20ms' })).toBe('WAIT_TIMEOUT');
    controller.abort();
    expect(await aborted).toBe('WAIT_ABORTED');
    expect(await codeOf({ signal: controller.signal })).toBe('WAIT_ABORTED');
    expect(await codeOf({ timout: 1 })).toBe('INVALID_OPTION');
    await close();
    expect([await closed, await codeOf()]).toEqual(['CLOSED', 'CLOSED']);
    expect(await jobRow(id)).toMatchObject({ state: 'ready' });
  });

  test('arrives when its notification does not', async () => {
    const { queue } = await start({ schema: 'mute', pollInterval: 200 });
    await db.query(`create or replace function mute.announce(p_ids bigint[]) returns void
      language plpgsql as 'begin end'`);
    const { id } = await queue.enqueue('mute', null);
    const result = queue.result(id);
    await firstValueFrom(queue.watch(id));
    await start({ schema: 'mute', providers: [handler('mute', () => 'found')] });
    expect(await result).toBe('found');
  });

  test('arrives for a job that was locked when the wait began', async () => {
    const { queue, dataSource } = await start();
    const { id } = await queue.enqueue('locked', null);
    const result = await dataSource.transaction(async (manager) => {
      await manager.query('select from pgqueue.job where id = $1 for update', [id]);
      const waiting = { promise: queue.result(id) };
      await firstValueFrom(queue.watch(id));
      return waiting;
    });
    await start({ providers: [handler('locked', () => 'ran')] });
    expect(await result.promise).toBe('ran');
  });

  test('for 1,000 callers takes no connection and no statement for each', async () => {
    const typeorm = { poolSize: 1, applicationName: 'waiters' };
    const { queue } = await start({ typeorm });
    const connections = async () =>
      (
        await db.query(`select from pg_stat_activity where datname = current_database()
        and backend_type = 'client backend'`)
      ).length;
    const numbers = Array.from({ length: 1000 }, (_, n) => n);
    const enqueued = await queue.enqueueMany(
      'many',
      numbers.map((payload) => ({ payload })),
    );
    const before = await connections();
    const looks = countCalls('watch_jobs');
    const { signal } = new AbortController();
    const results = Promise.all(enqueued.map(({ id }) => queue.result(id, { signal })));
    await firstValueFrom(queue.watch(enqueued[999].id));
    await until(async () => (await connections()) <= before);
    expect(looks()).toBeLessThanOrEqual(2);
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);

    await start({ providers: [handler('many', (job) => job.payload, { concurrency: 200 })] });
    expect(await results).toEqual(numbers);
    expect(looks()).toBeLessThan(200);
    expect(getEventListeners(signal, 'abort')).toHaveLength(0);
  });

  test('too large for one reply together, comes in several', async () => {
    const large = (job) => String(job.payload).repeat(12 * 2 ** 20);
    const { queue } = await start({ providers: [handler('large', large)] });
    const enqueued = await queue.enqueueMany(
      'large',
      [1, 2, 3, 4].map((payload) => ({ payload })),
    );
    await until(
      async () => (await db.query(`select from pgqueue.job where queue = 'large'`)).length === 0,
    );
    const looks = countCalls('watch_jobs');
    const results = await Promise.all(enqueued.map(({ id }) => queue.result(id)));
    expect(results.map((text) => text[0] + text.length)).toEqual(
      [1, 2, 3, 4].map((n) => `${n}12582912`),
    );
    expect(looks()).toBe(2);
  });
});

describe('watch', () => {
  test("follows another app's job through progress and a retry to its end", async () => {
    const { app, queue } = await start();
    const { id } = await queue.enqueue('watched', null);
    const { updates, done, sees } = record(queue, id);
    await sees(({ state }) => state === 'ready');
    const work = async (job) => {
      await sees(({ state, attempt }) => state === 'running' && attempt === job.attempt);
      if (job.attempt === 2) return 'done';
      job.progress({ half: '\0' });
      await sees(({ progress }) => progress);
      throw new Error('again');
    };
    await start({ providers: [handler('watched', work, { backoff: () => '1h' })] });
    await sees(({ state }) => state === 'scheduled');
    await app.get(QueueAdmin).retry(id);
    await done;

    const progress = { half: '\0' };
    expect(updates.filter((update, n) => n === 0 || update.state !== 'ready')).toEqual([
      { id, state: 'ready', attempt: 0 },
      { id, state: 'running', attempt: 1 },
      { id, state: 'running', attempt: 1, progress },
      { id, state: 'scheduled', attempt: 1, progress, error: 'again' },
      { id, state: 'running', attempt: 2, progress, error: 'again' },
      { id, state: 'completed', attempt: 2, progress, result: 'done' },
    ]);
  });

  test('gives a late caller the end, and completes for a dead job too', async () => {
    const fail = () => Promise.reject(new Error('no'));
    const { queue } = await start({ providers: [handler('dies', fail, { maxAttempts: 1 })] });
    const { id } = await queue.enqueue('dies', null);
    await reaches(id, 'dead');
    const { updates, done } = record(queue, id);
    await done;
    expect(updates).toEqual([{ id, state: 'dead', attempt: 1, error: 'no' }]);
  });
});

describe('progress', () => {
  test.each(['return', 'throw', 'completeWith'])(
    'coalesces, and keeps its last value at a %s',
    async (end) => {
      const count = (job) => {
        for (let n = 1; n <= 10_000; n++) job.progress(n);
        if (end === 'throw') throw new Error('no');
        return end === 'completeWith' && job.completeWith(() => job.progress(10_001));
      };
      const { queue } = await start({ providers: [handler(end, count, { maxAttempts: 1 })] });
      const writes = countCalls('save_progress');
      const { id } = await queue.enqueue(end, null);
      await queue.result(id).catch(() => undefined);
      expect((await jobRow(id)).progress).toBe(end === 'completeWith' ? 10_001 : 10_000);
      expect(writes()).toBeLessThan(10);
    },
  );

  test('that is no small JSON value is refused, and after the end is ignored', async () => {
    const seen = gate();
    const app = await start({
      providers: [
        handler(
          'bad progress',
          (job) => {
            seen.open(job);
            expect(() => job.progress(0 / 0)).toThrow(/progress.*NaN/);
            expect(() => job.progress('x'.repeat(65_536))).toThrow(/65536/);
          },
          { maxAttempts: 1 },
        ),
      ],
    });
    await app.run('bad progress');
    const writes = countCalls('save_progress');
    (await seen).progress(1);
    await app.run('bad progress');
    expect(writes()).toBe(0);
  });
});

test('a watch ends before HTTP closes, while a request may still wait for a result', async () => {
  const [isWaiting, isLate, streamsEnded] = [gate(), gate(), gate()];
  @Controller()
  class Jobs {
    constructor(@Inject(QueueService) private readonly queue: QueueService) {}
    @Sse(':id/updates')
    updates(@Param('id') id: string) {
      return this.queue.watch(id).pipe(map(({ state }) => ({ data: state })));
    }
    @Sse(':id/late')
    async late(@Param('id') id: string) {
      isLate.open();
      await streamsEnded;
      return this.updates(id);
    }
    @Get(':id/result')
    result(@Param('id') id: string) {
      isWaiting.open();
      return this.queue.result(id);
    }
  }
  const web = await serve({
    imports: [typeOrm(), PgQueueModule.forRoot({ listener, shutdownTimeout: '1h' })],
    controllers: [Jobs],
  });
  const { id } = await web.get(QueueService).enqueue('followed', null);
  // With no error callback, which must not end the process.
  web.get(QueueService).watch(id).subscribe();
  const get = (path) => fetch(`${web.url}/${id}/${path}`, { headers: { connection: 'close' } });
  const [result, begunLate] = [get('result'), get('late')];
  await Promise.all([isWaiting, isLate]);
  let text = '';
  for await (const chunk of (await get('updates')).body!) {
    text += Buffer.from(chunk).toString();
    if (text.includes('ready')) void web.close();
  }
  // It begins during the shutdown. At any other status, a browser would not try again.
  streamsEnded.open();
  const late = await begunLate;
  expect([late.status, await late.text()]).toEqual([200, expect.stringContaining('event: error')]);
  await start({ providers: [handler('followed', () => 'late')] });
  expect(await (await result).text()).toBe('late');
  expect(text).toMatch(/data: ready[^]*event: error/);
});

test('a result that Postgres refuses is dropped alone, and its job still completes', async () => {
  const { queue } = await start({ schema: 'picky' });
  await db.query(`
    create function public.refuse() returns trigger language plpgsql as $$
      begin raise 'Refused.' using errcode = '22000'; end $$;
    create trigger refuse before insert on picky.ended_job
      for each row when (new.result::text = '5') execute function public.refuse()`);
  const payloads = [0, 1, 2, 3, 4, 5, 6, 7];
  const jobs = await queue.enqueueMany(
    'echo',
    payloads.map((payload) => ({ payload })),
  );
  const echo = handler('echo', (job) => job.payload, { concurrency: 8 });
  await start({ schema: 'picky', providers: [echo] });
  const results = jobs.map(({ id }) => queue.result(id).catch((error) => error.code));
  expect(await Promise.all(results)).toEqual([0, 1, 2, 3, 4, 'INVALID_RESULT', 6, 7]);
});
