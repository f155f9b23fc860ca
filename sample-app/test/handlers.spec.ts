import { Test } from '@nestjs/testing';
import { QueueAdmin, QueueService } from 'nestjs-pg-queue';
import { PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { DataSource } from 'typeorm';
import { createDatabase, until } from '../../test/support/index.js';

// The shop reads its environment when it is first imported.
const db = await createDatabase();
process.env.DATABASE_URL = db.directUrl;
process.env.CARRIER_TIMEOUT_SECONDS = String(3 * 24 * 3600);
const { AppModule } = await import('../src/app.module.js');
const { DeliveriesController } = await import('../src/deliveries/deliveries.controller.js');
const { FlagsService } = await import('../src/flags/flags.service.js');
const { PickupsController } = await import('../src/fulfilment/pickups.controller.js');
const { Mailer } = await import('../src/mail/mailer.js');
const { orderTopic } = await import('../src/orders/order.topics.js');
const { OrdersService } = await import('../src/orders/orders.service.js');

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

  const event = { orderId: 1, reference: 'a', email: 'a@example.com', quantity: 1 };
  const [{ id }] = await app.get(QueueService).publish(orderTopic('placed'), event);
  expect(await tester.runJobs()).toMatchObject([{ outcome: 'retried' }]);
  expect(await tester.runJobs('order-email', { scheduled: true })).toMatchObject([
    { outcome: 'completed' },
  ]);
  expect(keys).toEqual([expect.stringContaining(id), keys[0]]);
  await app.close();
});

describe('on a database', () => {
  let app, orders, tester;
  beforeAll(async () => {
    const testing = PgQueueTestingModule.forRoot({ database: true });
    app = await Test.createTestingModule({ imports: [AppModule, testing] }).compile();
    app.useLogger(false);
    [orders, tester] = [app.get(OrdersService), app.get(QueueTester)];
  });
  beforeEach(async () => {
    await tester.reset();
    await db.query("UPDATE products SET stock = 2 WHERE sku = 'KETTLE'");
  });
  afterAll(() => app.close());

  const place = (reference, more = {}) =>
    orders.place({
      reference,
      tenant: 'main',
      email: 'a@example.com',
      sku: 'KETTLE',
      quantity: 2,
      ...more,
    });
  const pickUp = (reference) =>
    app.get(PickupsController).receive({ eventId: 'e1', reference, parcels: 1 });

  /** Runs the workflows as far as they go, and gives what became of an order. */
  async function run(reference) {
    await tester.runJobs('fulfilment');
    const [row] = await db.query(
      `SELECT status, stock, ARRAY(SELECT amount_cents FROM payments WHERE order_id = orders.id ORDER BY id) AS payments
       FROM orders JOIN products USING (sku) WHERE reference = $1`,
      [reference],
    );
    return row;
  }
  const PAID = { status: 'paid', stock: 0, payments: [10300] };
  const REFUNDED = { status: 'refunded', stock: 2, payments: [10300, -10300] };

  test('an order ships when the carrier reports within three days', async () => {
    await place('in-time');
    expect(await run('in-time')).toEqual(PAID);
    await tester.advance('71h');
    expect(await run('in-time')).toEqual(PAID);

    expect(await pickUp('in-time')).toEqual({ accepted: true });
    expect(await pickUp('in-time')).toEqual({ accepted: false });
    expect(await run('in-time')).toEqual({ ...PAID, status: 'shipped' });
    expect(await tester.enqueued('webhook')).toMatchObject([
      { topic: 'order.shipped', group: 'main' },
    ]);
  });

  async function setStrike(enabled) {
    await db.query("UPDATE flags SET enabled = $1 WHERE name = 'carrier-strike'", [enabled]);
    await until(async () => (await app.get(FlagsService).isEnabled('carrier-strike')) === enabled);
  }

  test('an order whose webhook was missed ships all the same', async () => {
    await setStrike(false);
    await place('missed');
    await run('missed');
    await tester.advance('3d');
    expect(await run('missed')).toEqual({ ...PAID, status: 'shipped' });
  });

  test('in a strike it is refunded and restocked, and a late webhook changes nothing', async () => {
    await setStrike(true);
    await place('late');
    await run('late');
    await tester.advance('3d');
    expect(await run('late')).toEqual(REFUNDED);

    expect(await pickUp('late')).toEqual({ accepted: false });
    expect(await run('late')).toEqual(REFUNDED);
    const emails = await tester.enqueued('order-email');
    expect(emails.map(({ topic }) => topic)).toEqual(['order.placed', 'order.refunded']);
  });

  test('a webhook that comes before the wait is kept', async () => {
    await place('early');
    await pickUp('early');
    expect(await run('early')).toEqual({ ...PAID, status: 'shipped' });
  });

  test("an operator's cancel refunds too", async () => {
    await place('unwanted');
    await run('unwanted');
    await app.get(QueueAdmin).cancel({ queue: 'fulfilment', key: 'unwanted' });
    expect(await run('unwanted')).toEqual(REFUNDED);
  });

  test('of two orders for the last items, one is cancelled and not charged', async () => {
    await Promise.all([place('one'), place('two')]);
    expect([await run('one'), await run('two')]).toEqual(
      expect.arrayContaining([PAID, { status: 'cancelled', stock: 0, payments: [] }]),
    );
  });

  test('a reference makes one order, and is refused for another', async () => {
    const [first, second] = await Promise.all([place('twice'), place('twice')]);
    expect(second.id).toBe(first.id);
    await expect(place('twice', { quantity: 1 })).rejects.toThrow('An earlier order');
    expect(await run('twice')).toEqual(PAID);
  });

  test('an order at a total that the buyer did not see is refused, and leaves no job', async () => {
    await expect(place('stale', { expectedCents: 9800 })).rejects.toThrow('changed to $103.00');
    expect(await tester.enqueued()).toEqual([]);
  });

  test('a delivery counts once, in any order of its lines, also if it was stopped midway', async () => {
    await db.query("UPDATE products SET stock = 2 WHERE sku = 'MUG'");
    const book = (quantities) => app.get(DeliveriesController).book({ number: 'n-1', quantities });
    async function stockAfter(duration) {
      await tester.advance(duration, { run: true, schedules: false });
      return (await db.query('SELECT stock FROM products ORDER BY sku')).map(({ stock }) => stock);
    }

    await expect(book({ MUG: 1, HAT: 1 })).rejects.toThrow('no product HAT');
    const { id } = await book({ MUG: 20, KETTLE: 5 });
    await tester.runJobs('delivery');
    await tester.advance('2s');
    await tester.runJobs('delivery');
    await app.get(QueueAdmin).cancel(id);
    expect(await stockAfter('1h')).toEqual([7, 2]);

    for (let repeat = 0; repeat < 2; repeat++) {
      expect(await book({ KETTLE: 5, MUG: 20 })).toEqual({ id, duplicate: true });
      expect(await stockAfter('1h')).toEqual([7, 22]);
    }
    await expect(book({ MUG: 21 })).rejects.toThrow('other quantities');
  });
});
