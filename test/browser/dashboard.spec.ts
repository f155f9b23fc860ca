import { type Job, PermanentError, ScheduleService } from 'nestjs-pg-queue';
import { PgQueueDashboardModule as Dashboard } from 'nestjs-pg-queue/dashboard';
import type { Page } from 'playwright-core';
import { startDashboards } from '../support/dashboard-app.js';
import { createDatabase, until } from '../support/index.js';
import { handler, jobReaches } from '../support/nest-app.js';
import { startBrowser } from './browser.js';

const MARKUP = `<img src=x onerror="alert(1)">&"'#?/`;
let isMended = false;

const browser = await startBrowser();
const { app, origin, queue, admin } = await startDashboards(
  await createDatabase(),
  [
    Dashboard.forRoot({ authorize: (request) => request.query.token === 'a b' }),
    Dashboard.forRoot({ path: 'view', authorize: () => true, readOnly: true }),
  ],
  {
    configure: (app) => app.setGlobalPrefix('api'),
    providers: [
      handler('mail', (job: Job<string>) => {
        if (!isMended) throw new PermanentError(job.payload);
      }),
      handler(MARKUP, async (job: Job) => {
        job.progress(MARKUP);
        await job.step(MARKUP, () => MARKUP);
        throw new PermanentError(MARKUP);
      }),
    ],
  },
);

let page: Page;
let problems: string[];

beforeEach(async () => {
  page = await browser.newPage();
  problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  // A breach of the content security policy is reported here.
  page.on('console', (message) => {
    if (message.type() === 'error' && !message.text().startsWith('Failed to load resource')) {
      problems.push(message.text());
    }
  });
  page.on('request', (request) => request.url().startsWith(origin) || problems.push(request.url()));
});

afterEach(async () => {
  await page.close();
  expect(problems).toEqual([]);
});

const open = (view: string) => page.goto(`${origin}/api/queues?token=a+b#/${view}`);
const sees = (text: string | RegExp) => page.getByText(text).first().waitFor();
const button = (name: string) => page.getByRole('button', { name, exact: true });
const link = (name: string) => page.getByRole('link', { name, exact: true });
const dialog = () => page.getByRole('dialog');

test('every page says when it is empty', async () => {
  for (const [view, text] of Object.entries({
    overview: 'Last 10m: 0 completed',
    jobs: 'No jobs match',
    'job?id=404': 'There is no such job',
    dead: 'No dead jobs',
    schedules: 'No schedules',
    processes: `pid ${process.pid}`,
    health: 'Transaction id age',
    'jobs?state=lost': /state must be one of/,
  })) {
    await open(view);
    await sees(text);
  }
});

test('markup in any field is shown as text, and no page is wider than a phone', async () => {
  const options = { group: MARKUP, meta: { [MARKUP]: MARKUP } };
  const { first } = await queue.enqueueFlow({
    first: { queue: MARKUP, payload: { [MARKUP]: MARKUP.repeat(20) }, ...options },
    [MARKUP]: { queue: MARKUP, payload: 1, after: ['first'] },
  });
  await app.get(ScheduleService).upsert(MARKUP, { queue: MARKUP, cron: '0 0 29 2 *' });
  await jobReaches(admin, first, 'dead');
  await admin.pause(MARKUP, { group: MARKUP });
  await page.setViewportSize({ width: 360, height: 700 });

  const named = `queue?${new URLSearchParams({ queue: MARKUP })}`;
  for (const view of [
    'overview',
    named,
    'jobs',
    `job?id=${first}`,
    'dead',
    'schedules',
    'processes',
  ]) {
    await page.goto('about:blank');
    await open(view);
    await page.locator('.card').getByText(MARKUP).first().waitFor();
    expect(await page.locator('img').count()).toBe(0);
    expect([view, await page.evaluate('document.documentElement.scrollWidth')]).toEqual([
      view,
      360,
    ]);
  }
});

test('retries the dead jobs of one error, then deletes another job', async () => {
  const payloads = ['smtp down', 'smtp down', 'bad address'].map((payload) => ({ payload }));
  const [first, second, other] = await queue.enqueueMany('mail', payloads);
  await until(async () => (await admin.stats('mail')).dead === 3);
  isMended = true;

  await open('dead?queue=mail');
  await page.locator('li', { hasText: 'smtp down' }).getByText('Retry all').click();
  await button('Retry jobs').click();
  await sees('Retried 2 jobs.');
  await Promise.all([
    jobReaches(admin, first.id, 'completed'),
    jobReaches(admin, second.id, 'completed'),
  ]);

  await link('bad address').click();
  await link(`#${other.id}`).click();
  await sees('Attempt 1 failed');
  await button('Delete').click();
  await button('Delete job').click();
  await sees('There is no such job');
  expect(await admin.getJob(other.id)).toBeNull();
});

test('searches by keyboard, pages, and keeps the view in its address', async () => {
  const jobs = Array.from({ length: 120 }, (_, n) => ({ payload: n % 2 ? 'odd' : 'even' }));
  await queue.enqueueMany('waiting', jobs);
  await open('jobs?queue=waiting&state=ready');
  await page.getByRole('searchbox').fill('ODD');
  await page.keyboard.press('Enter');
  await page.getByText('"even"').first().waitFor({ state: 'detached' });
  await link('Next page').press('Enter');
  await sees('First page');
  await page.reload();
  await sees('First page');
  expect(await page.locator('tbody code').allTextContents()).toEqual(Array(10).fill('"odd"'));

  await button('Cancel all').press('Enter');
  await button('Cancel jobs').press('Enter');
  await sees('Cancelled 60 jobs.');
  expect((await admin.stats('waiting')).ready).toBe(60);
});

test('pauses, resumes and limits a queue', async () => {
  await open('queue?queue=mail');
  await button('Pause').click();
  await dialog().getByRole('combobox').selectOption('30 minutes');
  await dialog().getByRole('button', { name: 'Pause' }).click();
  await sees(/Resumes in (29|30) min/);
  await button('Resume').click();
  await sees('Resumed mail.');

  await button('Change limits').click();
  await page.getByLabel('Starts', { exact: true }).fill('100/60');
  await button('Set limits').click();
  await dialog().getByText('needs a unit').waitFor();
  await page.getByLabel('Jobs at once', { exact: true }).fill('many');
  await page.getByLabel('Starts', { exact: true }).fill('100/m');
  await button('Set limits').click();
  await dialog().getByText('must be a whole number').waitFor();
  await page.getByLabel('Jobs at once', { exact: true }).fill('3');
  await button('Set limits').click();
  await sees('100 per 1 min');
  expect(await admin.getPolicy('mail')).toMatchObject({
    paused: false,
    overrides: { globalConcurrency: 3, rateLimit: { max: 100, per: 60_000 } },
  });
});

test('a read-only dashboard offers no changes', async () => {
  await page.goto(`${origin}/api/view/#/queue?queue=mail`);
  await sees('Jobs at once');
  expect(await page.locator('main button').count()).toBe(0);
});

test('stays live, says when it is not, and asks nothing in a hidden tab', async () => {
  await page.clock.install();
  await page.addInitScript(() => {
    const send = fetch;
    window.calls = 0;
    window.fetch = (...args) => (window.calls++, send(...args));
  });
  const setHidden = (value: boolean) =>
    page.evaluate((value) => {
      Object.defineProperty(document, 'hidden', { value, configurable: true });
      document.dispatchEvent(new Event('visibilitychange'));
      return window.calls;
    }, value);

  await open('overview');
  await link('mail').waitFor();
  await queue.enqueue('newcomer', 1);
  await link('newcomer').waitFor();

  const calls = await setHidden(true);
  await page.clock.runFor(60_000);
  expect(await page.evaluate('calls')).toBe(calls);

  await page.context().setOffline(true);
  await setHidden(false);
  await sees('This is out of date. The server cannot be reached.');
});
