import { jest } from '@jest/globals';
import { context, metrics, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import {
  getPgQueueToken,
  type Job,
  Notifier,
  PermanentError,
  PgQueueModule,
  QueueAdmin,
  QueueEvents,
  QueueService,
} from 'nestjs-pg-queue';
import { PgQueueTelemetryModule, type PgQueueTelemetryOptions } from 'nestjs-pg-queue/otel';
import pg from 'pg';
import { lastValueFrom, toArray } from 'rxjs';
import { QueueEngine } from '@pg-queue/queue';
import { freePort, gate, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';
import { subscriber } from './topics-harness.js';

const { db, listener, start, job, reaches } = await jobsHarness();
const SECRET = 'card-4242';
const throwSecret = (job: Job) => {
  throw new TypeError(`Cannot charge ${job.payload}`);
};

const traced = (options: PgQueueTelemetryOptions, ...providers) =>
  start({ imports: [PgQueueTelemetryModule.forRoot(options)], providers });

test('events follow each attempt, and complete on shutdown', async () => {
  const flaky = (job: Job) => (job.attempt === 1 ? throwSecret(job) : 'done');
  const app = await start({ providers: [handler('events', flaky, { backoff: () => 5 })] });
  const events = lastValueFrom(app.app.get(QueueEvents).jobs$.pipe(toArray()));
  await app.run('events', 1, { group: 'acme' });
  await app.close();
  expect(await events).toMatchObject([
    { type: 'started', queue: 'events', attempt: 1, group: 'acme' },
    { type: 'retried', attempt: 1, delayMs: 5, error: { name: 'TypeError' } },
    { type: 'started', attempt: 2 },
    { type: 'completed', attempt: 2, runMs: expect.any(Number), waitMs: expect.any(Number) },
  ]);
});

test("a job's events are in order when its next claim overtakes the reply to its outcome", async () => {
  const restarted = gate();
  const flaky = (job: Job) => (job.attempt === 1 ? throwSecret(job) : restarted.open());
  const providers = [handler('overtaken', flaky, { backoff: () => 0 })];
  const app = await start({ providers, pollInterval: 100 });
  const { query } = pg.Client.prototype;
  jest.spyOn(pg.Client.prototype, 'query').mockImplementation(function (config, ...rest) {
    const reply = query.call(this, config, ...rest);
    return config.text?.includes('.record_outcomes(')
      ? reply.then((rows) => restarted.then(() => rows))
      : reply;
  });
  const events = lastValueFrom(app.app.get(QueueEvents).jobs$.pipe(toArray()));
  await app.run('overtaken');
  await app.close();
  const told = (await events).map(({ type, attempt }) => `${type} ${attempt}`);
  expect(told).toEqual(['started 1', 'retried 1', 'started 2', 'completed 2']);
});

test('without an SDK nothing is hooked into the engine, and the log says why', async () => {
  const { app, logs } = await start({ imports: [PgQueueTelemetryModule] });
  const { enqueuer, workers } = app.get(QueueEngine);
  expect([enqueuer.wrappers, workers.wrappers]).toEqual([[], []]);
  expect(logs.join()).toMatch(/no OpenTelemetry SDK/);
});

describe('with the SDK', () => {
  let exporter: InMemorySpanExporter, meters: MeterProvider, port: number;

  beforeEach(async () => {
    exporter = new InMemorySpanExporter();
    new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
    port = await freePort();
    const reader = new PrometheusExporter({ host: '127.0.0.1', port, preventServerStart: true });
    await reader.startServer();
    metrics.setGlobalMeterProvider((meters = new MeterProvider({ readers: [reader] })));
  });

  afterEach(async () => {
    await meters.shutdown();
    for (const api of [trace, metrics, context, propagation]) api.disable();
  });

  const spans = (name: string) => exporter.getFinishedSpans().filter((s) => s.name === name);
  const span = (name: string) => until(() => spans(name)[0]);
  const scrape = async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const sample = async (name: string, ...labels: string[]) => {
    const lines = (await scrape()).split('\n').filter((line) => line.startsWith(`${name}{`));
    const line = lines.find((line) => labels.every((label) => line.includes(`"${label}"`)));
    return line === undefined ? undefined : Number(line.split(' ').at(-1));
  };

  test('a run links to its enqueue, and is the parent of what its handler does', async () => {
    const tracer = trace.getTracer('app');
    const work = () => void tracer.startSpan('work').end();
    const { queue, dataSource } = await traced({}, handler('linked', work));
    const { id } = await tracer.startActiveSpan('request', (request) =>
      dataSource
        .transaction((manager) => queue.enqueue('linked', 1, { manager, meta: { user: '7' } }))
        .finally(() => request.end()),
    );
    const [send, run] = [await span('send linked'), await span('process linked')];

    expect([send.kind, run.kind]).toEqual([SpanKind.PRODUCER, SpanKind.CONSUMER]);
    expect(send.parentSpanContext.spanId).toBe(spans('request')[0].spanContext().spanId);
    expect(run.links.map((link) => link.context.spanId)).toEqual([send.spanContext().spanId]);
    expect(run.parentSpanContext).toBeUndefined();
    expect(spans('work')[0].parentSpanContext.spanId).toBe(run.spanContext().spanId);
    expect(run.attributes).toEqual({
      'messaging.system': 'pgqueue',
      'messaging.destination.name': 'linked',
      'messaging.operation.name': 'process',
      'messaging.operation.type': 'process',
      'messaging.message.id': id,
      'pgqueue.attempt': 1,
    });
    expect(await job(id)).toMatchObject({ meta: { user: '7', traceparent: expect.any(String) } });
  });

  test("relation: 'parent' continues the trace", async () => {
    await (
      await traced(
        { relation: 'parent' },
        handler('child', () => 1),
      )
    ).run('child');
    const { spanId } = (await span('send child')).spanContext();
    expect((await span('process child')).parentSpanContext.spanId).toBe(spanId);
  });

  test('a batch links to each enqueue, and job.fail marks its span', async () => {
    const failOne = ([first]: Job[]) => first.fail(new PermanentError('no'));
    const batch = { size: 2, wait: '30s' };
    const { queue } = await traced({}, handler('batch', failOne, { batch }));
    await Promise.all([queue.enqueue('batch', 1), queue.enqueue('batch', 2)]);
    const run = await span('process batch');
    expect(run.links.map((link) => link.context.spanId).sort()).toEqual(
      spans('send batch')
        .map((send) => send.spanContext().spanId)
        .sort(),
    );
    expect(run.attributes['error.type']).toBe('PERMANENT_FAILURE');
  });

  test('a handler that ignores its timeout still gets a failed span', async () => {
    const options = { timeout: 20, abortGrace: 0, maxAttempts: 1 };
    const { queue } = await traced(
      {},
      handler('hung', () => gate(), options),
    );
    await queue.enqueue('hung', 1);
    expect((await span('process hung')).attributes['error.type']).toBe('JOB_TIMEOUT');
  });

  test.each([false, true])('with errorMessages %s', async (errorMessages) => {
    const name = `secret-${errorMessages}`;
    const { queue } = await traced({ errorMessages }, handler(name, throwSecret));
    await reaches((await queue.enqueue(name, SECRET, { maxAttempts: 1 })).id, 'dead');
    const { status, attributes } = await span(`process ${name}`);
    expect([status.code, attributes['error.type']]).toEqual([SpanStatusCode.ERROR, 'TypeError']);
    const told = exporter.getFinishedSpans().map((s) => [s.attributes, s.events, s.status]);
    expect(JSON.stringify(told)).not.toContain(SECRET);
    expect(status.message).toBe(errorMessages ? 'Cannot charge [masked]' : undefined);
    expect(await scrape()).not.toContain(SECRET);
  });

  test('Prometheus gets outcomes, durations, depth and lag', async () => {
    const work = (job: Job) => job.payload === 'bad' && throwSecret(job);
    const { queue, app } = await traced({}, handler('counted', work, { maxAttempts: 1 }));
    await queue.enqueueMany(
      'counted',
      ['ok', 'ok', 'bad'].map((payload) => ({ payload })),
    );
    const runAt = new Date(Date.now() - 60_000);
    const { id } = await queue.enqueue('idle', 1, { runAt, unique: 'k' });
    await queue.enqueue('idle', 1, { unique: 'k' });

    await until(async () => (await sample('messaging_process_duration_count', 'counted')) > 0);
    await until(async () => (await sample('pgqueue_wait_duration_count', 'counted')) === 3);
    expect(await sample('pgqueue_attempts_total', 'counted', 'completed')).toBe(2);
    expect(await sample('pgqueue_attempts_total', 'counted', 'dead')).toBe(1);
    expect(await sample('messaging_process_duration_count', 'counted', 'TypeError')).toBe(1);
    expect(await sample('messaging_client_sent_messages_total', 'counted')).toBe(3);
    expect(await sample('messaging_client_sent_messages_total', 'idle')).toBe(1);
    await until(async () => (await sample('pgqueue_queue_depth', 'counted', 'dead')) === 1);
    await until(async () => (await sample('pgqueue_queue_lag', 'idle')) > 0);
    expect(await sample('pgqueue_queue_depth', 'idle', 'ready')).toBe(1);

    await app.get(QueueAdmin).delete(id);
    await until(async () => (await sample('pgqueue_queue_depth', 'idle', 'ready')) === 0);
  });

  test("a publish is one span, which each subscriber's run links to, and counts as its jobs", async () => {
    const { queue } = await traced({}, subscriber('left', ['told']), subscriber('right', ['told']));
    await queue.publish('told', 1);
    const { spanId } = (await span('send told')).spanContext();
    for (const name of ['left', 'right']) {
      expect((await span(`process ${name}`)).links).toMatchObject([{ context: { spanId } }]);
      expect(await sample('messaging_client_sent_messages_total', name)).toBe(1);
    }
  });

  test('a send that fails is counted, with its error', async () => {
    const { queue, dataSource } = await traced({});
    const sending = dataSource.transaction(async (manager) => {
      await manager.query('set transaction read only');
      await queue.enqueueMany('unsent', [{ payload: 1 }, { payload: 2 }], { manager });
    });
    const { code } = await sending.catch((error) => error);
    expect(await sample('messaging_client_sent_messages_total', 'unsent', code)).toBe(2);
  });

  test('auto-instrumented statements make spans inside an open span, and none of their own', async () => {
    // As OpenTelemetry's instrumentation of pg does.
    for (const [type, method] of [
      [pg.Client, 'query'],
      [pg.Client, 'connect'],
    ]) {
      const original = type.prototype[method];
      jest.spyOn(type.prototype, method).mockImplementation(function (...args) {
        trace.getTracer('pg').startSpan('pg').end();
        return original.apply(this, args);
      });
    }
    const work = () => trace.getTracer('app').startSpan('work').end();
    const { run, queue, dataSource, close } = await start({ providers: [handler('auto', work)] });
    exporter.reset();
    await run('auto');
    expect([spans('pg').length, spans('work').length]).toEqual([0, 1]);

    await dataSource.transaction((manager) =>
      trace.getTracer('app').startActiveSpan('request', async (request) => {
        exporter.reset();
        await queue.enqueue('unserved', 1, { manager });
        expect(spans('pg')).toMatchObject([{ parentSpanContext: request.spanContext() }]);
      }),
    );
    exporter.reset();
    await close();
    expect(spans('pg')).toEqual([]);
  });

  test('a scrape survives stats that cannot be read, and says so', async () => {
    await start({ schema: 'unread', imports: [PgQueueTelemetryModule] });
    expect(await sample('pgqueue_queue_stats_up')).toBe(1);
    await db.query('drop function unread.read_stats');
    await until(async () => (await sample('pgqueue_queue_stats_up')) === 0);
    expect(await sample('pgqueue_listener_up')).toBe(1);
  });

  test('Prometheus gets dropped notifications and reconnects', async () => {
    const notifier = (await traced({})).app.get(Notifier);
    const slow = gate();
    await notifier.subscribe('busy', () => slow, { bufferSize: 1 });
    for (const text of 'abcde') await notifier.notify('busy', text);
    await until(async () => (await sample('pgqueue_notifications_dropped_total')) > 0);
    slow.open();

    expect(await sample('pgqueue_listener_reconnects_total')).toBe(0);
    await db.query(`select pg_terminate_backend(pid) from pg_locks where locktype = 'advisory'
      and database = (select oid from pg_database where datname = current_database())`);
    await until(async () => (await sample('pgqueue_listener_reconnects_total')) === 1);
    expect(await sample('pgqueue_listener_up')).toBe(1);
  });

  test('it covers every module, or the one that it names', async () => {
    const billing = () => PgQueueModule.forRoot({ name: 'billing', schema: 'billing', listener });
    const enqueueOnBoth = async (name: string, options: PgQueueTelemetryOptions) => {
      const { app, queue } = await start({
        imports: [billing(), PgQueueTelemetryModule.forRoot(options)],
      });
      await queue.enqueue(name, 1);
      await app.get(getPgQueueToken(QueueService, 'billing')).enqueue(name, 1);
      return spans(`send ${name}`).map(({ attributes }) => attributes['pgqueue.module']);
    };
    expect(await enqueueOnBoth('all', {})).toEqual([undefined, 'billing']);
    expect(await enqueueOnBoth('one', { module: 'billing' })).toEqual(['billing']);
    await expect(traced({ module: 'biling' })).rejects.toThrow(/names the module "biling"/);
    const twice = [PgQueueTelemetryModule.forRoot(), PgQueueTelemetryModule.forRoot()];
    await expect(start({ imports: twice })).rejects.toThrow(/imported twice/);
  });
});
