import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { Injectable } from '@nestjs/common';
import {
  aesGcmCodec,
  defineChannel,
  defineQueue,
  JobHandler,
  JobSchedule,
  JobSubscription,
  Notifier,
  OnJobDead,
  PermanentError,
  QueueAdmin,
  ScheduleService,
} from 'nestjs-pg-queue';
import { firstValueFrom, lastValueFrom, take, toArray } from 'rxjs';
import { z } from 'zod';
import { createReads } from '../../packages/dashboard/src/api/reads.js';
import { dashboardSources } from '../../packages/dashboard/src/api/sources.js';
import { Redactor } from '../../packages/dashboard/src/redaction/redactor.js';
import { QueueEngine } from '../../packages/queue/src/engine.js';
import { ENCODED as MARK } from '../../packages/queue/src/model/codec.js';
import { StoredValues } from '../../packages/queue/src/store/codec/stored-values.js';
import { ensurePostgres } from '../support/cluster.js';
import { until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { run } from '../support/programs.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start: startApp, job: jobRow, jobs, reaches } = await jobsHarness();
const [key, otherKey] = [randomBytes(32), randomBytes(32)];
const codec = aesGcmCodec([key]);
const secret = (what: string) => `SECRET-${what}`;
const ENCODED = expect.stringMatching(/^pg-queue:encoded:/);

async function start(options) {
  const app = await startApp(options);
  const sources = dashboardSources(app.app.get(QueueEngine).database);
  return { ...app, admin: app.app.get(QueueAdmin), sources };
}

test('every feature sees plain values, and a dump holds none of them', async () => {
  const undone = [];
  @Injectable()
  class Features {
    @JobHandler('ticks')
    @JobSchedule('* * * * * *', { payload: secret('declared') })
    @JobSubscription('paid')
    echo(job) {
      return job.payload;
    }

    @JobHandler('workflow')
    async workflow(job) {
      job.progress(secret('progress'));
      job.log(secret('log'));
      return [
        await job.step('shared', () => secret('step')),
        await job.step('alone', () => secret('transaction'), { transaction: true }),
        await job
          .step('failing', () => Promise.reject(new Error(secret('step error'))), {
            maxAttempts: 1,
          })
          .catch((error) => error.message),
        (await job.receive('go')).payload,
        await job.children('all', [
          { queue: 'ticks', payload: secret('child') },
          { queue: 'doomed', payload: secret('doomed') },
        ]),
      ];
    }

    @JobHandler('doomed')
    async doomed(job) {
      const compensate = (seat) => void undone.push([seat, job.payload]);
      await job.step('seat', () => secret('seat'), { compensate });
      const cause = Object.assign(new Error(secret('cause')), { code: secret('code') });
      throw new PermanentError(secret('error'), { cause });
    }

    @OnJobDead('doomed')
    report({ payload: dead }) {
      return [dead.payload, dead.errors[0].message, dead.steps[0].result];
    }

    @JobHandler('writes')
    writes(job) {
      job.progress(secret('last progress'));
      return job.completeWith(() => secret('committed'));
    }

    @JobHandler('batch', { batch: { size: 2 } })
    batch(all, batch) {
      for (const job of all) job.progress(secret('batch progress'));
      return batch.completeWith(() => all.map((job) => job.payload));
    }
  }
  const checked = defineQueue('checked', { schema: z.object({ card: z.string() }) });
  const {
    app,
    queue,
    admin,
    run: resultOf,
    dataSource,
  } = await start({
    codec,
    providers: [
      Features,
      handler(checked, (job) => job.payload.card),
      handler('inputs', (job) => job.inputs()),
      handler('unstorable', () => ({ [secret('member')]: 1n })),
    ],
  });

  const large = secret('é😀\0'.repeat(50_000));
  expect(await resultOf(checked, { card: large })).toBe(large);
  expect(await resultOf('writes')).toBe(secret('committed'));
  expect(await resultOf('batch', secret('batch'))).toBe(secret('batch'));
  await expect(resultOf('unstorable')).rejects.toThrow(secret('member'));

  const { id } = await queue.enqueue('workflow', secret('payload'), { tags: ['user:readable'] });
  await reaches(id, 'blocked');
  await queue.sendTo(id, 'unread', secret('unread'));
  expect(await admin.getJob(id)).toMatchObject({
    payload: secret('payload'),
    progress: secret('progress'),
    log: expect.arrayContaining([expect.objectContaining({ message: secret('log') })]),
    steps: [{ result: secret('step') }, { result: secret('transaction') }],
    unreadMessages: [{ payload: secret('unread') }],
    stepFailures: [{ error: { message: secret('step error') } }],
  });
  const dump = async () =>
    (
      await run(join(await ensurePostgres(), 'pg_dump'), ['-a', db.directUrl], {
        maxBuffer: 2 ** 26,
      })
    ).stdout;
  const midway = await dump();
  await queue.sendTo(id, 'go', secret('message'));
  expect((await lastValueFrom(queue.watch(id))).result).toMatchObject([
    secret('step'),
    secret('transaction'),
    expect.stringContaining(secret('step error')),
    secret('message'),
    [{ result: secret('child') }, { error: secret('error') }],
  ]);
  const report = await until(async () => (await jobs('dead:doomed'))[0]);
  expect(await queue.result(report.id)).toEqual(['doomed', 'error', 'seat'].map(secret));
  expect((await admin.getJob(report.id)).payload).toMatchObject({
    job: { payload: secret('doomed') },
  });
  await until(() => undone.length > 0);
  expect(undone).toEqual([[secret('seat'), secret('doomed')]]);

  const flow = await queue.enqueueFlow({
    first: { queue: 'ticks', payload: secret('flow') },
    last: { queue: 'inputs', payload: null, after: ['first'] },
  });
  expect(await queue.result(flow.last)).toEqual({ first: secret('flow') });
  const [event] = await dataSource.transaction((manager) =>
    queue.publish('paid', secret('event'), { manager }),
  );
  expect(await queue.result(event.id)).toBe(secret('event'));

  await queue.enqueue('idle', secret('keyed'), { unique: 'a' });
  await queue.enqueue('idle', secret('replaced'), { unique: { key: 'a', replace: true } });
  const [many] = await queue.enqueueMany('idle', [{ payload: 0 }, { payload: secret('many') }]);
  await admin.update(many.id, { payload: secret('updated') });
  const idle = (await admin.listJobs({ queue: 'idle' })).jobs.map((job) => job.payload);
  expect(idle.sort()).toEqual(['many', 'replaced', 'updated'].map(secret));

  const notifier = app.get(Notifier);
  const feed = defineChannel('feed', { keepFor: '1h' });
  await Promise.all([
    notifier.notify(feed, secret('a')),
    notifier.notify(feed, secret('b')),
    notifier.notify(feed.for('k'), secret('c')),
  ]);
  await dataSource.transaction((manager) =>
    notifier.notify(feed.for('k'), secret('d'), { manager }),
  );
  const heard = (from, channel, count) =>
    firstValueFrom(from.listen(channel, { after: 'start' }).pipe(take(count), toArray()));
  const messages = (...all) => all.map((one) => ({ payload: secret(one) }));
  expect(await heard(notifier, feed, 2)).toMatchObject(messages('a', 'b'));
  expect(await heard(notifier, feed.for('k'), 2)).toMatchObject(messages('c', 'd'));
  const keyless = await start({ workers: false });
  expect(await heard(keyless.app.get(Notifier), feed, 1)).toMatchObject([
    { type: 'gap', reason: 'invalid' },
  ]);

  const schedules = app.get(ScheduleService);
  await schedules.upsert('own', { queue: 'idle', cron: '0 0 1 1 *', payload: secret('schedule') });
  expect((await schedules.list()).map((one) => one.payload)).toEqual(
    ['schedule', 'declared'].map(secret),
  );
  await until(async () =>
    (await admin.listJobs({ queue: 'ticks' })).jobs.some(
      (job) => job.result === secret('declared'),
    ),
  );

  for (const text of [midway, await dump()]) {
    expect(text).toContain('user:readable');
    expect(text.match(/.{0,80}SECRET.{0,20}/g)).toBeNull();
  }
}, 120_000);

test('jobs stored without the codec, from SQL or under an older key still run', async () => {
  const [{ id: fromSql }] = await db.query<any>(`select pgqueue.enqueue('old', '"sql"') as id`);
  const plain = await (await start({})).queue.enqueue('old', 'plain');
  const older = await (await start({ codec })).queue.enqueue('old', 'older');
  const providers = [handler('old', (job) => job.payload)];
  const { queue } = await start({ codec: aesGcmCodec([otherKey, key]), providers });
  const results = [fromSql, plain.id, older.id].map((id) => queue.result(id));
  expect(await Promise.all(results)).toEqual(['sql', 'plain', 'older']);
});

test.each([
  ['none', undefined, /has no codec/, {}],
  ['wrong', aesGcmCodec([otherKey]), /is not among/, { batch: { size: 3 } }],
])(
  'a payload that codec "%s" cannot decode fails alone, and stays whole',
  async (name, own, why, options) => {
    const producer = await start({ codec });
    const { id } = await producer.queue.enqueue(name, secret('kept'), { maxAttempts: 1 });
    const [{ id: plain }] = await db.query<any>(`select pgqueue.enqueue($1, '1') as id`, [name]);
    const seen = [];
    const echo = (jobs) => (Array.isArray(jobs) ? jobs.map((job) => job.payload) : jobs.payload);
    const around = (job, next) => (seen.push(job.payload), next());
    const worker = await start({ codec: own, around, providers: [handler(name, echo, options)] });
    expect(await worker.queue.result(plain)).toBe(1);
    await reaches(id, 'dead');
    expect(seen).toEqual([1]);
    expect(await worker.admin.getJob(id)).toMatchObject({
      payload: ENCODED,
      errors: [refusal('DECODE_FAILED', why)],
    });
    await worker.close();

    await start({ codec, providers: [handler(name, echo)] });
    await producer.admin.retry(id);
    expect(await producer.queue.result(id)).toBe(secret('kept'));
    await expect((await start({})).queue.result(id)).rejects.toMatchObject(
      refusal('DECODE_FAILED'),
    );
  },
);

test('a message that cannot be decoded fails its job, even if the handler catches it', async () => {
  const receive = (job) => job.receive('go').catch(() => 'went on');
  const { queue } = await start({ providers: [handler('catches', receive, { maxAttempts: 1 })] });
  const { id } = await queue.enqueue('catches', null);
  await (await start({ codec })).queue.sendTo(id, 'go', 1);
  expect((await reaches(id, 'dead')).errors).toMatchObject([refusal('DECODE_FAILED', /"go"/)]);
});

test.each(['payload', 'error'])("@OnJobDead never gets a dead job's encoded %s", async (part) => {
  const name = `sealed.${part}`;
  @Injectable()
  class Deaths {
    @OnJobDead(name, { maxAttempts: 1 })
    report() {}
  }
  const keyless = await start({ providers: [Deaths] });
  const die = () => Promise.reject(new PermanentError(secret('error')));
  const worker = await start({ codec, providers: [handler(name, die)] });
  await (part === 'payload' ? worker : keyless).queue.enqueue(name, 1);
  const report = await until(async () => (await jobs(`dead:${name}`))[0]);
  expect((await reaches(report.id, 'dead')).errors).toMatchObject([refusal('DECODE_FAILED')]);
});

test('searches are refused by name, and dead jobs are not grouped by ciphertext', async () => {
  const fail = (job) => Promise.reject(new PermanentError(`Declined ${job.payload.name}`));
  const inApp = await start({ codec, providers: [handler('search', fail)] });
  const payloads = ['Ann', 'Bob'].map((name) => ({ payload: { name } }));
  for (const { id } of await inApp.queue.enqueueMany('search', payloads)) await reaches(id, 'dead');
  const outside = await start({});

  for (const { admin, sources } of [inApp, outside]) {
    for (const filter of ['text', 'error', 'exactError', 'similarError']) {
      const refused = refusal('INVALID_OPTION', /encoded/);
      await expect(admin.listJobs({ queue: 'search', [filter]: 'Ann' })).rejects.toMatchObject(
        refused,
      );
      await expect(admin.redrive('search', { [filter]: 'Ann' })).rejects.toMatchObject(refused);
    }
    expect((await sources.insights.deadGroups({ queue: 'search' })).groups).toMatchObject([
      { count: 2, encoded: true, message: 'Encoded errors, which cannot be grouped' },
    ]);
  }
  const found = await createReads(inApp.sources, new Redactor(undefined)).jobs({
    queue: 'search',
    text: 'ann',
  });
  expect(found.jobs).toMatchObject([{ preview: '{"name":"Ann"}', error: 'Declined Ann' }]);
});

test('a codec that throws stores nothing plain, and holds up no outcome', async () => {
  const encode = (text) => {
    if (text.includes('SECRET')) throw new Error('No key');
    return codec.encode(text);
  };
  const { queue } = await start({
    codec: { encode, decode: (text) => codec.decode(text) },
    providers: [handler('throws', () => secret('result'))],
  });
  await expect(queue.enqueue('throws', secret('in'))).rejects.toMatchObject(
    refusal('ENCODE_FAILED'),
  );
  const { id } = await queue.enqueue('throws', 1);
  await expect(queue.result(id)).rejects.toMatchObject(refusal('INVALID_RESULT', /codec threw/));
  expect(await jobRow(id)).toMatchObject({ state: 'completed', result: null });
});

test('a codec that is async or does not round-trip is refused at boot', async () => {
  const same = (text) => text;
  for (const bad of [
    {},
    { encode: async (text) => text, decode: same },
    { encode: () => 'x', decode: same },
  ]) {
    await expect(start({ codec: bad })).rejects.toMatchObject(refusal('INVALID_OPTION', /codec/));
  }
});

describe("a user's own text that looks encoded", () => {
  const text = 'pg-queue:encoded:hello';
  // Even a copy of a stored value is text, as is a copy of its JSON.
  const copy = MARK + codec.encode('"of another"');
  const texts = [text, copy, new StoredValues(codec).encodeJson('1'), copy + ' '.repeat(600)];

  describe.each([
    ['with', codec],
    ['without', undefined],
  ])('%s a codec', (form, own) => {
    const once = { maxAttempts: 1 };
    const echo = handler(`${form}.echo`, (job) => job.payload, once);

    test('stays text as a payload, a step, a message, a child and a result', async () => {
      const workflow = async (job) => {
        const step = await job.step('step', () => job.payload);
        job.progress(step);
        const [child] = await job.children('one', [{ queue: `${form}.echo`, payload: step }]);
        const { payload } = await job.receive('go');
        return payload === child.result ? payload : 'changed';
      };
      const { queue } = await start({
        codec: own,
        providers: [handler(form, workflow, once), echo],
      });
      for (const one of texts) {
        const { id } = await queue.enqueue(form, one);
        await queue.sendTo(id, 'go', one);
        expect(await lastValueFrom(queue.watch(id))).toMatchObject({ result: one, progress: one });
      }
    });

    test('stays text from SQL, as an input and on a stored channel', async () => {
      const inputs = handler(`${form}.inputs`, (job) => job.inputs(), once);
      const { app, queue, admin } = await start({ codec: own, providers: [echo, inputs] });
      const notifier = app.get(Notifier);
      for (const [index, one] of texts.entries()) {
        const [{ id }] = await db.query<any>(
          'select pgqueue.enqueue($1, to_json($2::text)) as id',
          [`${form}.echo`, one],
        );
        expect(await queue.result(id)).toBe(one);
        expect(await admin.getJob(id)).toMatchObject({ payload: one, result: one });

        const { last } = await queue.enqueueFlow({
          first: { queue: `${form}.echo`, payload: one },
          last: { queue: `${form}.inputs`, payload: null, after: ['first'] },
        });
        expect(await queue.result(last)).toEqual({ first: one });

        const feed = defineChannel(`${form}${index}`, { keepFor: '1h' });
        await notifier.notify(feed, one);
        expect(await firstValueFrom(notifier.listen(feed, { after: 'start' }))).toMatchObject({
          payload: one,
        });
      }
    });

    test("stays text in a death's report, and as a child's error", async () => {
      const name = `${form}.dying`;
      const heard = [];
      @Injectable()
      class Deaths {
        @OnJobDead(name, once)
        report({ payload: dead }) {
          heard.push([dead.payload, dead.steps[0].result, dead.log[0].message]);
        }
      }
      const die = async (job) => {
        job.log(await job.step('copy', () => job.payload));
        throw new PermanentError(job.payload);
      };
      const parent = (job) => job.children('all', [{ queue: name, payload: job.payload }]);
      const { run: resultOf } = await start({
        codec: own,
        providers: [Deaths, handler(name, die), handler(`${form}.parent`, parent, once)],
      });
      expect(await resultOf(`${form}.parent`, text)).toMatchObject([{ error: text }]);
      expect(await resultOf(`${form}.parent`, copy)).toMatchObject([{ state: 'dead' }]);
      await until(() => heard.length === 2);
      expect(heard).toEqual(expect.arrayContaining([text, copy].map((one) => [one, one, one])));
    });
  });

  test('keeps no search refused', async () => {
    const fail = (job) => Promise.reject(new PermanentError(job.payload));
    const { queue, admin } = await start({ providers: [handler('bare', fail)] });
    for (const one of [text, copy]) await reaches((await queue.enqueue('bare', one)).id, 'dead');
    expect((await admin.listJobs({ queue: 'bare', text: 'encoded' })).jobs).toHaveLength(2);
  });

  test('inside a plain payload, keeps no death unheard and no search refused', async () => {
    @Injectable()
    class Deaths {
      @OnJobDead('comment', { maxAttempts: 1 })
      report({ payload: dead }) {
        return [dead.payload, dead.progress, dead.steps[0].result];
      }
    }
    const fail = async (job) => {
      await job.step('copy', () => job.payload);
      job.progress(job.payload);
      throw new PermanentError('No');
    };
    const { queue, admin } = await start({ providers: [Deaths, handler('comment', fail)] });
    const { id } = await queue.enqueue('comment', { text });
    const report = await until(async () => (await jobs('dead:comment'))[0]);
    expect(await queue.result(report.id)).toEqual([{ text }, { text }, { text }]);
    expect((await admin.listJobs({ queue: 'comment', text: 'hello' })).jobs).toMatchObject([
      { id },
    ]);
  });

  test('inside a plain payload, is not decoded for its author', async () => {
    const payload = { text: copy };
    const { id } = await (await start({})).queue.enqueue('copied', payload);
    expect((await (await start({ codec })).admin.getJob(id)).payload).toEqual(payload);
  });
});
