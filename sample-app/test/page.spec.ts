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

const shows = (page, selector, hasText) =>
  page.locator(selector, { hasText }).first().waitFor({ state: 'attached' });
const order = (email) => other.post('/orders', { email, sku: 'MUG', quantity: 1 });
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
  await other.request('PUT', '/flags/carrier-strike', { enabled: true });
  await until(async () => {
    await tab.clock.runFor(500);
    return tab.isVisible('#offline');
  });
  isSilent = false;
  await tab.clock.resume();
  await tab.waitForSelector('[data-flag=carrier-strike]:checked');
  await tab.waitForSelector('#offline', { state: 'hidden' });
  await tab.close();

  await other.request('PUT', '/flags/carrier-strike', { enabled: false });
  await page.waitForSelector('[data-flag=carrier-strike]:not(:checked)');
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
  await shows(page, 'option', 'Mug, $12.50 (96 left)');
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
