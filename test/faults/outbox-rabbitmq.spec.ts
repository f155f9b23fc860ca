import { ClientsModule, Transport } from '@nestjs/microservices';
import { connect } from 'amqplib';
import { type OutboxMessage, outboxRelay, QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase, startRabbit, until } from '../support/index.js';
import { jobReaches, startApp } from '../support/nest-app.js';

const KEYS = ['a', 'b', 'c', 'd'];
const PER_KEY = 150;

async function readAll(url: string): Promise<OutboxMessage<number>[]> {
  const connection = await connect(url);
  const channel = await connection.createChannel();
  const messages = [];
  for (let message; (message = await channel.get('events', { noAck: true }));) {
    messages.push(JSON.parse(message.content.toString()).data);
  }
  await connection.close();
  return messages;
}

test('every message reaches RabbitMQ, in key order, although it is killed midway', async () => {
  const [db, rabbit] = await Promise.all([createDatabase(), startRabbit()]);
  let killed: Promise<unknown> | undefined;
  const pattern = ({ payload }) => {
    if (payload === PER_KEY / 3) killed ??= rabbit.kill();
    return 'happened';
  };
  const options = {
    urls: [rabbit.url],
    queue: 'events',
    persistent: true,
    socketOptions: { reconnectTimeInSeconds: 0.2 },
  };
  const handler = { timeout: '2s', backoff: { type: 'fixed', delay: 300 } } as const;
  const { app, queue } = await startApp(db, {
    imports: [ClientsModule.register([{ name: 'BROKER', transport: Transport.RMQ, options }])],
    providers: [outboxRelay('outbox', { client: 'BROKER', pattern, handler })],
  });
  const count = async (where: string): Promise<number> =>
    (await db.query(`select from pgqueue.jobs where ${where}`)).length;

  const sequence = Array.from({ length: PER_KEY }, (_, index) => index);
  const jobs = sequence.flatMap((payload) => KEYS.map((orderingKey) => ({ payload, orderingKey })));
  const ids = (await queue.enqueueMany('outbox', jobs)).map(({ id }) => id);

  await until(() => killed);
  await until(async () => (await count('jsonb_array_length(errors) > 0')) >= KEYS.length);
  expect(await count("state = 'completed'")).toBeLessThan(jobs.length);
  await rabbit.start();
  await until(async () => (await count("state = 'completed'")) === jobs.length, {
    timeout: 90_000,
  });

  const firstArrivals = [...new Map((await readAll(rabbit.url)).map((m) => [m.id, m])).values()];
  expect(firstArrivals.map(({ id }) => id).sort()).toEqual(ids.sort());
  for (const key of KEYS) {
    expect(firstArrivals.filter((m) => m.key === key).map((m) => m.payload)).toEqual(sequence);
  }
  const stored = await app.get(QueueAdmin).listJobs({ queue: 'outbox', limit: 1000 });
  expect(JSON.stringify(stored)).toContain('PUBLISH_FAILED');
  expect(JSON.stringify(stored)).not.toContain('guest');
}, 300_000);

test('no message is confirmed and dropped while the queue is deleted or differs', async () => {
  const [db, rabbit] = await Promise.all([createDatabase(), startRabbit()]);
  const socketOptions = { reconnectTimeInSeconds: 0.2 };
  const options = { urls: [rabbit.url], queue: 'events', persistent: true, socketOptions };
  const handler = { timeout: '2s', backoff: { type: 'fixed', delay: 300 } } as const;
  const { app, queue } = await startApp(db, {
    imports: [ClientsModule.register([{ name: 'BROKER', transport: Transport.RMQ, options }])],
    providers: [outboxRelay('outbox', { client: 'BROKER', handler })],
  });
  const admin = app.get(QueueAdmin);
  const relay = async (payload) =>
    jobReaches(admin, (await queue.enqueue('outbox', payload)).id, 'completed');
  const connection = await connect(rabbit.url);
  const operator = await connection.createChannel();

  await relay(1);
  await operator.deleteQueue('events');
  await relay(2);
  expect(await readAll(rabbit.url)).toMatchObject([{ payload: 2 }]);

  await operator.deleteQueue('events');
  await operator.assertQueue('events', { maxPriority: 3 });
  const { id } = await queue.enqueue('outbox', 3);
  await until(async () => (await admin.getJob(id)).errors.length > 0);
  await operator.deleteQueue('events');
  await jobReaches(admin, id, 'completed');
  expect((await readAll(rabbit.url))[0]).toMatchObject({ payload: 3 });
  await connection.close();
}, 300_000);
