import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:http';
import { WebSocket } from 'ws';
import { parseAllDocuments } from 'yaml';
import { startBrowser } from '../../test/browser/browser.js';
import { callDashboard } from '../../test/support/dashboard-app.js';
import {
  createDatabase,
  freePort,
  gate,
  startProcess,
  startProxy,
  until,
} from '../../test/support/index.js';
import { startReverseProxy } from './proxy.js';
import { fromSource, Shop } from './shop.js';

const db = await createDatabase();
const start = (env) => Shop.start(fromSource(), { DATABASE_URL: db.directUrl, ...env });
const [browser, api, worker] = await Promise.all([
  startBrowser(),
  start({ WORKERS: 'false' }),
  start({}),
]);
const postgres = await startProxy(db.directUrl);
let behindProxy = api;
const url = await startReverseProxy(() => behindProxy.url);
const context = await browser.newContext({ viewport: { width: 1000, height: 700 } });

const order = (email, more) => api.post('/orders', { email, sku: 'MUG', quantity: 1, ...more });
const emailsTo = (to) => db.query('SELECT subject FROM sent_emails WHERE recipient = $1', [to]);
const row = (sql, ...values) => until(async () => (await db.query(sql, values))[0]);

async function setFlag(name, enabled) {
  await db.query('UPDATE flags SET enabled = $2 WHERE name = $1', [name, enabled]);
  for (const shop of [api, worker]) {
    await until(async () => (await shop.get(`/flags/${name}`)).enabled === enabled);
  }
}

const shows = (page, selector, hasText) =>
  page.locator(selector, { hasText }).first().waitFor({ state: 'attached' });
const orderElsewhere = (email) => worker.post('/orders', { email, sku: 'MUG', quantity: 1 });
async function book(number, mugs) {
  await page.fill('[name=number]', number);
  await page.fill('[name=KETTLE]', '');
  await page.fill('[name=MUG]', mugs);
  await page.click('#delivery button');
}
const shipped = (email) => new RegExp(`${email}.*shipped`);

async function open() {
  const page = await context.newPage();
  await page.goto(url);
  await shows(page, '#total', 'Total');
  return page;
}
const page = await open();

describe('the page', () => {
  test('a double click places one order, at the total that was shown', async () => {
    await page.selectOption('select', 'MUG');
    await shows(page, '#total', '$17.50 with $5.00 shipping');
    await page.dblclick('#order button', { delay: 40 });
    await shows(page, '#orders tr', /\$17\.50 with \$5\.00 shipping.*shipped/);
    expect(await db.query('SELECT amount_cents FROM payments')).toEqual([{ amount_cents: 1750 }]);
    await shows(page, 'option', 'Mug, $12.50 (99 left)');
  });

  test('a delivery shows its progress and its stock, and counts once', async () => {
    await book('n-1', '2');
    await shows(page, '#delivery-progress', '1 of 1 products, finished');
    await shows(page, 'option', 'Mug, $12.50 (101 left)');
    await book('n-1', '2');
    await shows(page, '#delivery-result', 'booked before');
  });

  test('after Back, the product and the quantity are as they were', async () => {
    await page.selectOption('select', 'MUG');
    await page.fill('[name=quantity]', '3');
    await page.goto(`${url}/health/live`);
    await page.goBack();
    await shows(page, '#total', '$42.50');
    expect(await page.inputValue('select')).toBe('MUG');
  });

  test('a flag that was not saved is unticked, and a refusal shows beside its control', async () => {
    await page.route('**/flags/free-shipping', (route) =>
      route.request().method() === 'PUT' ? route.fulfill({ status: 502 }) : route.continue(),
    );
    await page.click('[data-flag=free-shipping]');
    await shows(page, '#flag-result', 'not saved');
    expect(await page.isChecked('[data-flag=free-shipping]')).toBe(false);
    await page.unrouteAll({ behavior: 'wait' });

    await book('n-1', '3');
    await shows(page, '#delivery-result', 'other quantities');
    const { y, height } = await page.locator('#delivery-result').boundingBox();
    expect(y >= 0 && y + height <= 701).toBe(true);
  });

  test('dead emails ask for a redrive, and sent ones are counted', async () => {
    await page.click('[data-flag=mail-outage]');
    for (const shop of [api, worker]) {
      await until(async () => (await shop.get('/flags/mail-outage')).enabled);
    }
    await orderElsewhere('patient@example.com');
    await shows(page, '#emails', '1 sent, 1 dead. Dead emails are not sent until you redrive');
    expect(await emailsTo('patient@example.com')).toEqual([]);
    await db.query("UPDATE flags SET enabled = false WHERE name = 'mail-outage'");
    await page.waitForSelector('[data-flag=mail-outage]:not(:checked)');
    await page.click('#redrive');
    await shows(page, '#emails', '2 sent, 0 dead.');
    expect(await emailsTo('patient@example.com')).toHaveLength(1);
  });

  test('an answer that later changes have overtaken is still shown, and then caught up', async () => {
    const [firstAnswer, laterAnswers] = [gate(), gate()];
    let fetched = 0;
    await page.route('**/orders', async (route) => {
      const response = await route.fetch();
      await (++fetched === 1 ? firstAnswer : laterAnswers);
      await route.fulfill({ response });
    });
    await orderElsewhere('first@example.com');
    await until(() => fetched === 1);
    await orderElsewhere('second@example.com');
    await shows(page, '#emails', '4 sent');
    firstAnswer.open();
    await shows(page, '#orders', 'first@example.com');
    laterAnswers.open();
    await shows(page, '#orders tr', shipped('second@example.com'));
    await page.unrouteAll({ behavior: 'wait' });
  });

  test('seven tabs are all current', async () => {
    const tabs = [];
    for (let count = 0; count < 6; count++) tabs.push(await open());
    await orderElsewhere('many@example.com');
    for (const tab of [page, ...tabs]) await shows(tab, '#orders tr', shipped('many@example.com'));
    for (const tab of tabs) await tab.close();
  });

  test('a socket that falls silent brings the banner, and then what was missed', async () => {
    // The clock is the whole context's, so this page has its own.
    const tab = await browser.newPage();
    let isSilent = false;
    await tab.routeWebSocket(/socket/, (socket) => {
      socket.connectToServer().onMessage((message) => isSilent || socket.send(message));
    });
    await tab.clock.install();
    await tab.goto(url);
    await shows(tab, '#total', 'Total');
    await tab.clock.pauseAt(Date.now() + 60_000);

    isSilent = true;
    await worker.request('PUT', '/flags/carrier-strike', { enabled: true });
    await until(async () => {
      await tab.clock.runFor(500);
      return tab.isVisible('#offline');
    });
    isSilent = false;
    await tab.clock.resume();
    await tab.waitForSelector('[data-flag=carrier-strike]:checked');
    await tab.waitForSelector('#offline', { state: 'hidden' });
    await tab.close();

    await worker.request('PUT', '/flags/carrier-strike', { enabled: false });
    await page.waitForSelector('[data-flag=carrier-strike]:not(:checked)');
  });

  test("on a phone, nothing overflows and no order's cell breaks", async () => {
    await page.setViewportSize({ width: 340, height: 700 });
    const layout = await page.evaluate(() => ({
      width: document.documentElement.scrollWidth,
      heights: [...new Set([...document.querySelectorAll('td')].map((cell) => cell.offsetHeight))],
    }));
    expect(layout).toEqual({ width: 340, heights: [24] });
  });
});

test('a committed order gets its email, and a rolled-back one leaves no job', async () => {
  const late = { sku: 'KETTLE', quantity: 3, reference: 'late' };
  await expect(order('late@example.com', late)).rejects.toThrow('409');
  expect(await db.query("SELECT FROM pgqueue.jobs WHERE payload::text LIKE '%late%'")).toEqual([]);

  const { id } = await order('early@example.com');
  await row("SELECT 1 FROM sent_emails WHERE recipient = 'early@example.com'");
  expect(await emailsTo('early@example.com')).toEqual([{ subject: `Order ${id} was placed` }]);
  expect(await emailsTo('late@example.com')).toEqual([]);
});

test('a bad order is refused', async () => {
  await expect(order('nobody')).rejects.toThrow(/400.*email/);
  await expect(order('a@example.com', { sku: 'HAT' })).rejects.toThrow('404');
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
  await api.post('/webhooks/busy/pings', { count: 100 });
  await api.post('/webhooks/quiet/pings', { count: 1 });
  await until(async () => (await received('quiet')) === 1 && (await received('busy')) > 5);

  const count = await received('busy');
  expect(count).toBeLessThanOrEqual(5 * Math.ceil((performance.now() - start) / 1000));
  await api.post('/queues/webhook/pause');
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

test('SIGTERM ends the open streams, and after a restart behind a proxy that answers 502, the page gets what it missed', async () => {
  const { ended } = await api.events('/changes');
  await api.process.kill('SIGTERM');
  await expect(ended).resolves.toBeUndefined();
  expect((await fetch(url)).status).toBe(502);
  await page.waitForSelector('#offline');
  await page.waitForEvent('console', (message) => message.text().includes('502'));
  const { id } = await orderElsewhere('missed@example.com');
  await worker.request('PUT', '/flags/free-shipping', { enabled: false });
  const { stock } = await row(
    "SELECT stock FROM orders JOIN products USING (sku) WHERE id = $1 AND status = 'shipped'",
    id,
  );
  await worker.process.kill('SIGTERM');
  expect(api.process.output + worker.process.output).not.toMatch(/Unhandled|TypeError/);

  behindProxy = await start({ DATABASE_URL: postgres.url, TRAFFIC: 'true' });
  await shows(page, '#orders tr', shipped('missed@example.com'));
  await shows(page, 'option', `Mug, $12.50 (${stock} left)`);
  await page.waitForSelector('[data-flag=free-shipping]:not(:checked)');
  await page.waitForSelector('#offline', { state: 'hidden' });
});

test('the dashboard shows made-up traffic, to this machine only, and an outage is named', async () => {
  const dashboard = `${behindProxy.url}/dashboard`;
  const completed = { queue: 'resize-photo', state: 'completed' };
  await until(async () => (await callDashboard(dashboard, 'GET jobs', completed)).body.jobs[0]);

  const [response] = await once(get(dashboard, { headers: { host: 'shop.test' } }), 'response');
  expect(response.resume().statusCode).toBe(403);

  postgres.refuse();
  postgres.cut();
  await expect(behindProxy.get('/orders')).rejects.toThrow(/503.*cannot reach its database/);
});
