import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:http';
import { WebSocket } from 'ws';
import { parseAllDocuments } from 'yaml';
import { callDashboard } from '../../test/support/dashboard-app.js';
import {
  createDatabase,
  freePort,
  startProcess,
  startProxy,
  until,
} from '../../test/support/index.js';
import { fromSource, Shop } from './shop.js';

const db = await createDatabase();
const [api, worker] = await Promise.all(
  ['false', 'true'].map((WORKERS) =>
    Shop.start(fromSource(), { DATABASE_URL: db.directUrl, WORKERS }),
  ),
);

const order = (email, more) => api.post('/orders', { email, sku: 'MUG', quantity: 1, ...more });
const emailsTo = (to) => db.query('SELECT subject FROM sent_emails WHERE recipient = $1', [to]);
const row = (sql, ...values) => until(async () => (await db.query(sql, values))[0]);

async function setFlag(name, enabled) {
  await db.query('UPDATE flags SET enabled = $2 WHERE name = $1', [name, enabled]);
  for (const shop of [api, worker]) {
    await until(async () => (await shop.get(`/flags/${name}`)).enabled === enabled);
  }
}

test('a committed order gets its email, and a rolled-back one leaves no job', async () => {
  await expect(order('late@example.com', { sku: 'KETTLE', quantity: 3 })).rejects.toThrow('409');
  expect(await db.query("SELECT queue FROM pgqueue.jobs WHERE queue <> 'sales-report'")).toEqual(
    [],
  );

  const { id } = await order('early@example.com');
  await row('TABLE sent_emails');
  expect(await emailsTo('early@example.com')).toEqual([{ subject: `Order ${id} was placed` }]);
  expect(await emailsTo('late@example.com')).toEqual([]);
});

test('a bad order is refused', async () => {
  await expect(order('nobody')).rejects.toThrow(/400.*email/);
  await expect(order('a@example.com', { sku: 'HAT' })).rejects.toThrow('404');
});

test('an email dies during an outage, and is sent after a redrive', async () => {
  await setFlag('mail-outage', true);
  await order('patient@example.com');
  await until(async () => (await api.get('/queues/order-email')).dead === 1);
  expect(await emailsTo('patient@example.com')).toEqual([]);

  await setFlag('mail-outage', false);
  await api.post('/queues/order-email/redrive');
  await until(async () => (await emailsTo('patient@example.com')).length === 1);
});

test('a flag changed in SQL replaces the cached one', async () => {
  expect((await order('a@example.com')).totalCents).toBe(1750);
  await setFlag('free-shipping', true);
  expect((await order('a@example.com')).totalCents).toBe(1250);
});

test("a worker's updates reach browsers on the API, by server-sent events and WebSocket", async () => {
  const { received: overSse } = await api.events('/changes');
  const overSocket = [];
  const socket = new WebSocket(`${api.url}/changes/socket`);
  socket.on('message', (data) => overSocket.push(JSON.parse(data.toString()).payload));
  await once(socket, 'open');
  socket.send(JSON.stringify({ event: 'follow' }));
  for (const updates of [overSse, overSocket]) {
    await until(() => updates.some((update) => update.part === 'all'));
  }

  const { id } = await order('watcher@example.com');
  for (const updates of [overSse, overSocket]) {
    const statuses = () => updates.filter((u) => u.id === id).map((u) => u.status);
    await until(() => statuses().includes('shipped'));
    expect(statuses()).toEqual(['placed', 'reserved', 'paid', 'shipped']);
  }
  socket.close();
});

test('a stream resumes on another pod after its Last-Event-ID', async () => {
  const bad = await fetch(`${api.url}/changes`, { headers: { 'last-event-id': 'x' } });
  expect(bad.status).toBe(400);

  const before = await api.events('/changes');
  const lastId = await until(() => before.ids[0]);
  const { id } = await order('away@example.com');
  await row("SELECT 1 FROM orders WHERE id = $1 AND status = 'shipped'", id);

  const { received } = await worker.events('/changes', { 'last-event-id': lastId });
  const statuses = () => received.filter((u) => u.id === id).map((u) => u.status);
  await until(() => statuses().includes('shipped'));
  expect(statuses()).toEqual(['placed', 'reserved', 'paid', 'shipped']);
});

test("an order ships with its payment and the carrier's parcels, and its tenant hears", async () => {
  const { id, totalCents } = await order('a@example.com', { tenant: 'north', quantity: 9 });
  const webhook = await row("SELECT event FROM received_webhooks WHERE tenant = 'north'");
  expect(webhook).toEqual({ event: 'order.shipped' });
  const shipped = await db.query(
    `SELECT parcels, amount_cents, payment_id = payments.id AS linked
     FROM shipments JOIN payments USING (order_id) WHERE order_id = $1`,
    [id],
  );
  expect(shipped).toEqual([{ parcels: 3, amount_cents: totalCents, linked: true }]);
});

test("a tenant's webhooks keep to its rate, and do not hold up another's", async () => {
  const received = async (tenant) =>
    (await db.query('SELECT FROM received_webhooks WHERE tenant = $1', [tenant])).length;
  const start = performance.now();
  await api.post('/webhooks/busy/pings', { count: 1000 });
  await api.post('/webhooks/quiet/pings', { count: 1 });
  await until(async () => (await received('quiet')) === 1 && (await received('busy')) > 10);

  const count = await received('busy');
  expect(count).toBeLessThanOrEqual(5 * Math.ceil((performance.now() - start) / 1000));
});

test('the nightly report totals the days that are over', async () => {
  await db.query(`
    INSERT INTO orders (tenant, email, sku, quantity, total_cents, status, placed_at)
    SELECT 'main', 'a@example.com', 'MUG', 1, cents, 'shipped', at::timestamptz
    FROM (VALUES (100, '2020-03-01 00:00Z'), (20, '2020-03-01 23:59Z'), (3, '2999-01-01')) v (cents, at)
  `);
  // As if the shop had been down last night: the missed tick is made up for.
  await row("UPDATE pgqueue.schedule SET due_at = now() - interval '25 hours' RETURNING name");
  const report = await row("SELECT orders, cents FROM daily_sales WHERE day = '2020-03-01'");
  expect(report).toEqual({ orders: 2, cents: '120' });
  expect(await db.query('SELECT FROM daily_sales WHERE day > now()')).toEqual([]);
});

test('the page, and every probe in the Kubernetes manifest, is served', async () => {
  expect(await (await fetch(api.url)).text()).toContain('Sample shop');
  const manifest = readFileSync(new URL('../kubernetes.yaml', import.meta.url), 'utf8');
  const pods = parseAllDocuments(manifest).flatMap((doc) => doc.toJS().spec.template?.spec ?? []);
  expect(pods).toHaveLength(2);
  for (const { startupProbe, livenessProbe, readinessProbe } of pods.flatMap((p) => p.containers)) {
    for (const { httpGet } of [startupProbe, livenessProbe, readinessProbe]) {
      expect(await worker.get(httpGet.path)).toMatchObject({ status: 'ok' });
    }
  }
});

test.each([
  ['port is taken', () => ({ PORT: new URL(api.url).port }), /^Port \d+ cannot be used.*\n$/],
  [
    'Postgres is down',
    async () => ({ DATABASE_URL: `postgres://127.0.0.1:${await freePort()}/shop` }),
    /^Postgres cannot be reached.*\n$/,
  ],
])('a shop whose %s says so in one line, and never that it is ready', async (_, fault, line) => {
  const env = { DATABASE_URL: db.directUrl, HOST: '127.0.0.1', PORT: String(await freePort()) };
  const second = startProcess(fromSource(), { env: { ...env, ...(await fault()) } });
  expect(await second.exited).toMatchObject({ code: 1 });
  expect([second.output, second.messages]).toEqual([expect.stringMatching(line), []]);
});

test('SIGTERM ends the open streams and the processes', async () => {
  const { ended } = await api.events('/changes');
  await Promise.all([api, worker].map((shop) => shop.process.kill('SIGTERM')));
  await expect(ended).resolves.toBeUndefined();
  expect(api.process.output + worker.process.output).not.toMatch(/Unhandled|TypeError/);
});

test('the dashboard shows made-up traffic, to this machine only, and an outage is named', async () => {
  const postgres = await startProxy((await createDatabase()).directUrl);
  const shop = await Shop.start(fromSource(), { DATABASE_URL: postgres.url, TRAFFIC: 'true' });
  const { url } = shop;
  const completed = { queue: 'resize-photo', state: 'completed' };
  await until(
    async () => (await callDashboard(`${url}/dashboard`, 'GET jobs', completed)).body.jobs[0],
  );

  const [response] = await once(
    get(`${url}/dashboard`, { headers: { host: 'shop.test' } }),
    'response',
  );
  expect(response.resume().statusCode).toBe(403);

  postgres.refuse();
  postgres.cut();
  await expect(shop.get('/orders')).rejects.toThrow(/503.*cannot reach its database/);
});
