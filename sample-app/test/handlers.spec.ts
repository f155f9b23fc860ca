import { Test } from '@nestjs/testing';
import { QueueService } from 'nestjs-pg-queue';
import { createTestJob, PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { DataSource } from 'typeorm';
import { createDatabase } from '../../test/support/index.js';

// The shop reads its environment when it is first imported.
const db = await createDatabase();
process.env.DATABASE_URL = db.directUrl;
const { AppModule } = await import('../src/app.module.js');
const { FulfilmentHandlers } = await import('../src/fulfilment/fulfilment.handlers.js');
const { Mailer } = await import('../src/mail/mailer.js');
const { OrderEmail } = await import('../src/mail/order-email.queue.js');
const { OrdersService } = await import('../src/orders/orders.service.js');

test('nine items are packed in three parcels', async () => {
  const orders = { get: async () => ({ quantity: 9 }) };
  const handlers = new FulfilmentHandlers(orders as never, {} as never);
  expect(await handlers.pack(createTestJob({ orderId: 1 }))).toEqual({ parcels: 3 });
});

test('a retried email keeps its key, so the provider can drop the repeat (no database)', async () => {
  const keys = [];
  const send = async ({ key }) => {
    if (keys.push(key) === 1) throw new Error('The reply was lost');
  };
  const dataSource = { entityMetadatas: [], options: {}, getRepository: () => ({}) };
  const app = await Test.createTestingModule({
    imports: [AppModule, PgQueueTestingModule.forRoot()],
  })
    .overrideProvider(DataSource)
    .useValue(dataSource)
    .overrideProvider(Mailer)
    .useValue({ send })
    .compile();
  app.useLogger(false);
  const tester = app.get(QueueTester);

  const { id } = await app
    .get(QueueService)
    .enqueue(OrderEmail, { orderId: 1, to: 'a@example.com' });
  expect(await tester.runJobs()).toMatchObject([{ outcome: 'retried' }]);
  expect(await tester.runJobs(OrderEmail, { scheduled: true })).toMatchObject([
    { outcome: 'completed' },
  ]);
  expect(keys).toEqual([expect.stringContaining(id), keys[0]]);
  await app.close();
});

test('an order ships once its jobs run, and one that is out of stock leaves none', async () => {
  const testing = PgQueueTestingModule.forRoot({ database: true });
  const app = await Test.createTestingModule({ imports: [AppModule, testing] }).compile();
  const [orders, tester] = [app.get(OrdersService), app.get(QueueTester)];
  await db.query(
    "INSERT INTO products (sku, name, price_cents, stock) VALUES ('last', 'Last', 100, 1)",
  );
  const order = { tenant: 'main', email: 'a@example.com', sku: 'last', quantity: 1 };

  const { id } = await orders.place(order);
  await expect(orders.place(order)).rejects.toThrow(/in stock/);
  expect(await tester.enqueued(OrderEmail)).toMatchObject([{ payload: { orderId: id } }]);

  for (const queue of ['charge-order', 'pack-order', 'ship-order']) await tester.runJobs(queue);
  expect((await orders.get(id)).status).toBe('shipped');
  expect(await tester.enqueued('webhook')).toMatchObject([{ state: 'ready', group: 'main' }]);
  await app.close();
});
