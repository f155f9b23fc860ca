import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  ClientKafka,
  ClientNats,
  ClientRMQ,
  ClientsModule,
  ClientTCP,
  MessagePattern,
  RmqRecord,
  Transport,
} from '@nestjs/microservices';
import { Test } from '@nestjs/testing';
import { outboxRelay, QueueService } from 'nestjs-pg-queue';
import { PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { NEVER, of, throwError } from 'rxjs';
import { disposable, freePort, gate, until } from '../support/index.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { start, job, reaches } = await jobsHarness();

function withClient(client: unknown, options = {}) {
  return Test.createTestingModule({
    imports: [PgQueueTestingModule.forRoot()],
    providers: [
      { provide: 'BROKER', useValue: client },
      outboxRelay('outbox', { client: 'BROKER', ...options }),
    ],
  }).compile();
}

/** An object of Nest's class that never connects. */
const clientOf = (type: { prototype: object }, members: object) =>
  Object.assign(Object.create(type.prototype), { connect() {}, close() {}, ...members });
const channel = { on() {}, waitForConnect() {}, assertQueue() {} };
const rabbit = (options: object) =>
  clientOf(ClientRMQ, {
    options: { queue: 'q', ...options },
    unwrap: () => ({ createChannel: () => channel }),
  });

test.each([
  [rabbit({}), /persistent: true/],
  [rabbit({ persistent: true, queueOptions: { durable: false } }), /durable/],
  [rabbit({ persistent: true, queue: undefined }), /Set queue/],
  [rabbit({ persistent: true, wildcards: true }), /no queue bound/],
  [rabbit({ persistent: true, noAssert: true }), /noAssert/],
  ...['messageTtl', 'expires', 'maxLength'].map((name) => [
    rabbit({ persistent: true, queueOptions: { [name]: 0 } }),
    new RegExp(name),
  ]),
  ...['x-message-ttl', 'x-expires', 'x-max-length', 'x-max-length-bytes', 'x-max-age'].map(
    (name) => [
      rabbit({ persistent: true, queueOptions: { arguments: { [name]: 1 } } }),
      new RegExp(name),
    ],
  ),
  [clientOf(ClientKafka, { options: { send: { acks: 1 } } }), /acks/],
  [clientOf(ClientKafka, {}), /hides the client's options/],
  [clientOf(ClientRMQ, {}), /hides the client's options/],
  [clientOf(ClientTCP, {}), /ClientTCP.*confirm: 'reply'/],
  [{}, /must be a ClientProxy/],
])('a client whose emit proves too little fails the boot (%#)', async (client, message) => {
  await expect(withClient(client)).rejects.toMatchObject(refusal('INVALID_OPTION', message));
});

test.each([
  [{ priority: 1 }, { outcome: 'completed' }],
  [{ expiration: 5 }, { error: refusal('INVALID_OPTION', /expiration/) }],
  [{ persistent: false }, { error: refusal('INVALID_OPTION', /not persistent/) }],
])(
  'a queue that refuses when full is accepted, and a record with %j is judged',
  async (options, run) => {
    const client = rabbit({
      persistent: true,
      queueOptions: { maxLength: 5, overflow: 'reject-publish' },
    });
    const message = () => new RmqRecord(1, options);
    const app = await withClient(Object.assign(client, { emit: () => of(1) }), { message });
    app.useLogger(false);
    await app.get(QueueService).enqueue('outbox', 1);
    expect(await app.get(QueueTester).runJobs()).toMatchObject([run]);
  },
);

test("a Kafka client that keeps its failed connect, as Nest 11's does, dials again", async () => {
  let [dials, closes] = [0, 0];
  const client = clientOf(ClientKafka, {
    options: {},
    connect: () =>
      (client.initialized ??= ++dials < 3 ? Promise.reject(new Error('down')) : Promise.resolve()),
    close: async () => void (closes++, (client.initialized = null)),
    dispatchEvent: async () => {},
  });
  const { queue } = await start({
    providers: [
      { provide: 'BROKER', useValue: client },
      outboxRelay('kafka', { client: 'BROKER', handler: { backoff: () => 0 } }),
    ],
  });
  const jobs = await queue.enqueueMany('kafka', [{ payload: 1 }, { payload: 2 }]);
  for (const { id } of jobs) await reaches(id, 'completed');
  expect([dials, closes]).toEqual([3, 2]);
});

test('a NATS client is closed once it has given up, and not while it reconnects', async () => {
  let tries = 0;
  const closedAt = [];
  const client = clientOf(ClientNats, {
    connect: async () => closedAt.length > 0 || (tries++, Promise.reject('Connection lost')),
    unwrap: () => ({ isClosed: () => tries >= 3 }),
    close: async () => closedAt.push(tries),
    dispatchEvent: async () => {},
  });
  const relay = outboxRelay('nats', {
    client: 'C',
    confirm: 'emit',
    handler: { backoff: () => 0 },
  });
  const { run } = await start({ providers: [{ provide: 'C', useValue: client }, relay] });
  await run('nats');
  expect(closedAt).toEqual([3]);
});

test.each([
  [
    { key: 'k', value: { a: 1 }, headers: { b: 'c' } },
    { key: 'k', value: { a: 1 }, headers: { b: 'c' } },
  ],
  [
    { value: null, partition: 2 },
    { key: 'order-7', value: null, partition: 2 },
  ],
  [
    { value: 5, currency: 'EUR' },
    { key: 'order-7', value: { value: 5, currency: 'EUR' } },
  ],
  ['text', { key: 'order-7', value: 'text' }],
])('for Kafka, the message %j is emitted as %j', async (data, sent) => {
  const emitted = [];
  const client = clientOf(ClientKafka, { options: {}, emit: (_, one) => of(emitted.push(one)) });
  const app = await withClient(client, { message: () => data });
  await app.get(QueueService).enqueue('outbox', null, { orderingKey: 'order-7' });
  await app.get(QueueTester).runJobs();
  expect(emitted).toEqual([sent]);
});

test('wrong options are refused by name', () => {
  expect(() => outboxRelay('q', {} as never)).toThrow(/client must be set/);
  expect(() => outboxRelay('q', { client: 'C', confrim: 'emit' } as never)).toThrow(/"confirm"/);
  const handler = { batch: { size: 2 } } as never;
  expect(() => outboxRelay('q', { client: 'C', handler })).toThrow(/without batch/);
});

test('Kafka gets the ordering key as the key of its message', async () => {
  const emitted = [];
  const app = await withClient(
    clientOf(ClientKafka, { options: {}, emit: (...all) => of(emitted.push(all)) }),
  );
  const { id } = await app.get(QueueService).enqueue('outbox', null, { orderingKey: 'order-7' });
  await app.get(QueueTester).runJobs();
  const value = { id, key: 'order-7', payload: null };
  expect(emitted).toEqual([['outbox', { key: 'order-7', value }]]);
});

test("a failure keeps its reason, and drops the broker's URL", async () => {
  const failure = { err: new Error('refused'), url: 'amqp://user:secret@127.0.0.1' };
  const app = await withClient({ emit: () => throwError(() => failure) }, { confirm: 'emit' });
  app.useLogger(false);
  await app.get(QueueService).enqueue('outbox', 1);
  const runs = await app.get(QueueTester).runJobs();
  expect(runs).toMatchObject([{ outcome: 'retried', error: refusal('PUBLISH_FAILED', /refused/) }]);
  expect(JSON.stringify(runs)).not.toContain('secret');
});

test('an emit that is never confirmed fails at the timeout, and holds back its key', async () => {
  const emitted = new Set();
  const emit = (_, payload) => (emitted.add(payload), NEVER);
  const handler = { timeout: 30, abortGrace: '1h', backoff: () => 0 };
  const message = ({ payload }) => payload;
  const { queue } = await start({
    providers: [
      { provide: 'BROKER', useValue: { emit } },
      outboxRelay('silent', { client: 'BROKER', confirm: 'emit', message, handler }),
    ],
  });
  const jobs = [1, 2].map((payload) => ({ payload, orderingKey: 'k' }));
  const [first] = await queue.enqueueMany('silent', jobs);
  await until(async () => (await job(first.id)).errors.length >= 2);
  expect((await job(first.id)).errors[0].code).toBe('JOB_TIMEOUT');
  expect([...emitted]).toEqual([1]);
});

test('a message that is unconfirmed at shutdown stays in the queue', async () => {
  const emitted = gate();
  const { queue } = await start({
    shutdownTimeout: 10,
    providers: [
      { provide: 'BROKER', useValue: { emit: () => (emitted.open(), NEVER) } },
      outboxRelay('drained', { client: 'BROKER', confirm: 'emit' }),
    ],
  });
  const { id } = await queue.enqueue('drained', 1);
  await emitted;
  await queue.drain();
  expect((await job(id)).state).toMatch(/ready|scheduled/);
});

test("with confirm: 'reply', a job completes only once a consumer has answered", async () => {
  const options = { host: '127.0.0.1', port: await freePort() };
  const handler = { backoff: () => 50 };
  const { queue } = await start({
    imports: [ClientsModule.register([{ name: 'TCP', transport: Transport.TCP, options }])],
    providers: [outboxRelay('replied', { client: 'TCP', confirm: 'reply', handler })],
  });
  const { id } = await queue.enqueue('replied', 'hello');
  await until(async () => (await job(id)).errors[0]?.code === 'PUBLISH_FAILED');

  const [received, answer] = [gate<unknown>(), gate()];
  @Controller()
  class Consumer {
    @MessagePattern('replied')
    async consume(message: unknown) {
      received.open(message);
      await answer;
    }
  }
  @Module({ controllers: [Consumer] })
  class ConsumerModule {}
  const how = { transport: Transport.TCP, options, logger: false } as const;
  const consumer = await NestFactory.createMicroservice(ConsumerModule, how);
  disposable(() => consumer.close());
  await consumer.listen();

  expect(await received).toEqual({ id, payload: 'hello' });
  expect((await job(id)).state).toBe('running');
  answer.open();
  await reaches(id, 'completed');
});
