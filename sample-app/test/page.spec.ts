import { startBrowser } from '../../test/browser/browser.js';
import { createDatabase, gate, until } from '../../test/support/index.js';
import { startReverseProxy } from './proxy.js';
import { fromSource, Shop } from './shop.js';

const db = await createDatabase();
const start = () => Shop.start(fromSource(), { DATABASE_URL: db.directUrl });
const [browser, first, other] = await Promise.all([startBrowser(), start(), start()]);
let behindProxy = first;
const url = await startReverseProxy(() => behindProxy.url);
const context = await browser.newContext({ viewport: { width: 1000, height: 700 } });
const HEADER = 'sku,name,price,quantity\n';

const shows = (page, selector, hasText) =>
  page.locator(selector, { hasText }).first().waitFor({ state: 'attached' });
const order = (email) => other.post('/orders', { email, sku: 'MUG', quantity: 1 });
const upload = (page, name, rows) =>
  page.setInputFiles('#file', { name, mimeType: 'text/csv', buffer: Buffer.from(HEADER + rows) });
const shipped = (email) => new RegExp(`${email}.*shipped`);

async function open() {
  const page = await context.newPage();
  await page.goto(url);
  await shows(page, '#total', 'Total');
  return page;
}
const page = await open();

test('a double click places one order, at the total that was shown', async () => {
  await page.selectOption('select', 'MUG');
  await shows(page, '#total', '$17.50 with $5.00 shipping');
  await page.dblclick('#order button', { delay: 40 });
  await shows(page, '#orders tr', /\$17\.50 with \$5\.00 shipping.*shipped/);
  expect(await db.query('SELECT amount_cents FROM payments')).toEqual([{ amount_cents: 1750 }]);
  await shows(page, 'option', 'Mug, $12.50 (99 left)');
});

test('an import outlasts a reload, is recognised when repeated, and reaches the page', async () => {
  await other.post('/queues/import-delivery/pause');
  await upload(page, 'march.csv', 'mug,Mug,20,1');
  await shows(page, '#imports', 'march.csv');
  await page.reload();
  await shows(page, '#imports', 'march.csv: 0 of 1 rows, under way');
  await other.post('/queues/import-delivery/resume');
  await shows(page, '#imports', '1 of 1 rows, finished');
  await shows(page, 'option', 'Mug, $20.00 (100 left)');

  await upload(page, 'copy.csv', 'MUG,Mug,20.00,1');
  await shows(page, '#import-result', 'already handed in');
  await page.click('#again');
  await shows(page, '#imports', 'copy.csv: 1 of 1');
  expect(await other.get('/products?search=mug')).toMatchObject([{ stock: 101 }]);
});

test('with over 50 products the choice stays, and a search reaches any other', async () => {
  await page.selectOption('select', 'MUG');
  const rows = Array.from({ length: 60 }, (_, n) => `A-${10 + n},Part ${10 + n},1,1\n`);
  await other.post('/imports', HEADER + rows.join(''));
  await shows(page, '#matches', 'shows 50');
  await page.fill('#search', 'part 69');
  await shows(page, 'option', 'Part 69');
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

  await upload(page, 'bad.csv', '#N/A,Cup,1,1');
  await shows(page, '#import-result', 'Row 2');
  const { y, height } = await page.locator('#import-result').boundingBox();
  expect(y >= 0 && y + height <= 701).toBe(true);
});

test('dead emails ask for a redrive, and sent ones are counted', async () => {
  await page.click('[data-flag=mail-outage]');
  for (const shop of [first, other]) {
    await until(async () => (await shop.get('/flags/mail-outage')).enabled);
  }
  await order('patient@example.com');
  await shows(page, '#emails', '1 sent, 1 dead. Dead emails are not sent until you redrive');
  await db.query("UPDATE flags SET enabled = false WHERE name = 'mail-outage'");
  await page.waitForSelector('[data-flag=mail-outage]:not(:checked)');
  await page.click('#redrive');
  await shows(page, '#emails', '2 sent, 0 dead.');
});

test('an answer that later changes have overtaken is still shown, and then caught up', async () => {
  const [firstAnswer, laterAnswers] = [gate(), gate()];
  let fetched = 0;
  await page.route('**/orders', async (route) => {
    const response = await route.fetch();
    await (++fetched === 1 ? firstAnswer : laterAnswers);
    await route.fulfill({ response });
  });
  await order('first@example.com');
  await until(() => fetched === 1);
  await order('second@example.com');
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
  await order('many@example.com');
  for (const tab of [page, ...tabs]) await shows(tab, '#orders tr', shipped('many@example.com'));
  for (const tab of tabs) await tab.close();
});

test('after a restart behind a proxy that answers 502, the page gets what it missed', async () => {
  await first.process.kill('SIGTERM');
  expect((await fetch(url)).status).toBe(502);
  await page.waitForSelector('#offline');
  await page.waitForEvent('console', (message) => message.text().includes('502'));
  await order('away@example.com');
  await other.request('PUT', '/flags/free-shipping', { enabled: true });
  await until(async () => (await other.get('/orders'))[0].status === 'shipped');

  behindProxy = await start();
  await shows(page, '#orders tr', shipped('away@example.com'));
  await shows(page, 'option', 'Mug, $20.00 (96 left)');
  await page.waitForSelector('[data-flag=free-shipping]:checked');
  await page.waitForSelector('#offline', { state: 'hidden' });
});

test("on a phone, nothing overflows and no order's cell breaks", async () => {
  await page.setViewportSize({ width: 340, height: 700 });
  const layout = await page.evaluate(() => ({
    width: document.documentElement.scrollWidth,
    heights: [...new Set([...document.querySelectorAll('td')].map((cell) => cell.offsetHeight))],
  }));
  expect(layout).toEqual({ width: 340, heights: [24] });
});
