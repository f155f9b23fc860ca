import { once } from 'node:events';
import { createServer } from 'node:net';
import { jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  aesGcmCodec,
  defineMessage,
  Locks,
  type Job,
  JobHandler,
  JobSubscription,
  PermanentError,
  ScheduleService,
} from 'nestjs-pg-queue';
import { PgQueueDashboardModule as Dashboard } from 'nestjs-pg-queue/dashboard';
import type { Page } from 'playwright-core';
import { z } from 'zod';
import { callDashboard, startDashboards } from '../support/dashboard-app.js';
import { createDatabase, freePort, gate, times, until } from '../support/index.js';
import { handler, jobReaches } from '../support/nest-app.js';
import { startBrowser } from './browser.js';
import { textsBelowContrast } from './contrast.js';

// Fastify's layer for Express middleware requires an ES module, which Jest can do only on Node 24.
jest.unstable_mockModule('@fastify/middie', () => ({ default: undefined }));
const { FastifyAdapter } = await import('@nestjs/platform-fastify');

const MARKUP = `<img src=x onerror="alert(1)">&"'#?/`;
let isMended = false;
const ranInLine: unknown[] = [];
const stubborn = gate();
const brief = gate();
const PickedUp = defineMessage('picked-up', { schema: z.object({ carrier: z.string() }) });
let isWarehouseBack = false;
let isDeployed = false;

/** No test waits for a cached answer to expire. */
function uncached(request): boolean {
  request.headers['x-pg-queue'] &&= 'fresh';
  return true;
}

@Injectable()
class Subscriber {
  @JobHandler('tenanted')
  @JobSubscription('order.paid')
  handle(): void {}
}

const database = await createDatabase();
const browser = await startBrowser();
const { app, origin, queue, admin } = await startDashboards(
  database,
  [
    Dashboard.forRoot({
      authorize: (request) => request.query.token === 'a b' && uncached(request),
    }),
    Dashboard.forRoot({ path: 'redacted', authorize: () => true, redact: ['secret'] }),
    Dashboard.forRoot({ path: 'view', authorize: () => true, readOnly: true }),
  ],
  {
    configure: (app) => app.setGlobalPrefix('api'),
    providers: [
      handler('mail', (job: Job<string>) => {
        if (!isMended) throw new PermanentError(job.payload);
      }),
      handler('fail', (job: Job<string>) => {
        throw new PermanentError(job.payload);
      }),
      handler('line', (job: Job) => void ranInLine.push(job.payload)),
      handler('stubborn', () => stubborn),
      handler('child', () => 1),
      handler('brief', () => brief),
      Subscriber,
      handler('undone', async (job: Job) => {
        const compensate = (): void => {
          if (!isWarehouseBack) throw new PermanentError('the warehouse is away');
        };
        await job.step('reserve', () => 1, { compensate });
        await job.step('charge', () => 1, { compensate: () => undefined });
        throw new PermanentError('not paid');
      }),
      handler('approval', async (job: Job) => {
        if (job.payload !== 'right') throw new PermanentError('wrong');
        job.log('asking for approval');
        await job.children('parts', [{ queue: 'child', payload: 1 }]);
        return job.receive('approved');
      }),
      handler('fetching', (job: Job<string>) => fetch(job.payload), { maxAttempts: 1 }),
      handler('shipping', async (job: Job) => {
        await job.step('charge', () => ({ cents: 900 }), { compensate: () => undefined });
        await job.sleep('packing', 1);
        await job.receive(PickedUp);
        await job.children(
          'legs',
          times(2, (payload) => ({ queue: 'leg', payload })),
        );
      }),
      handler('convoy', (job: Job) => job.children('all', [{ queue: 'shipping', payload: 1 }])),
      handler('deployed', async (job: Job) => {
        await job.step(isDeployed ? 'bill' : 'charge', () => 1);
        await job.sleep('cooling off', '3d');
      }),
      handler(MARKUP, async (job: Job) => {
        job.progress(MARKUP);
        job.log(MARKUP);
        await job.step(MARKUP, () => MARKUP);
        throw new PermanentError(MARKUP);
      }),
    ],
  },
);

const problems: string[] = [];

async function newPage(options = {}): Promise<Page> {
  const made = await browser.newPage(options);
  made.on('pageerror', (error) => problems.push(error.message));
  // A breach of the content security policy is reported here.
  made.on('console', (message) => {
    if (message.type() === 'error' && !message.text().startsWith('Failed to load resource')) {
      problems.push(message.text());
    }
  });
  made.on('request', (request) => {
    if (
      new URL(request.url()).origin !== new URL(request.frame().url(), origin).origin &&
      !request.isNavigationRequest()
    )
      problems.push(request.url());
  });
  return made;
}

// Loading a document is the costly part, so the tests share one. One that sets the clock has its own.
const shared = await newPage();
let page = shared;

afterEach(async () => {
  if (page !== shared) await page.close();
  page = shared;
  await page.unrouteAll({ behavior: 'ignoreErrors' });
  if (page.viewportSize().width !== 1280) await page.setViewportSize({ width: 1280, height: 720 });
  await page.evaluate(`document.querySelector('.toasts button')?.click()`);
  expect(problems.splice(0)).toEqual([]);
});

/** Reads all that is on screen again, as the page would by itself within seconds. */
const refresh = () => page.evaluate(`dispatchEvent(new Event('refresh'))`);

/** Resolves once the last view is gone. */
async function open(view: string, base = `${origin}/api/queues?token=a+b`) {
  if (!page.url().startsWith(`${base}#`)) return void (await page.goto(`${base}#/${view}`));
  await page.evaluate(async (view) => {
    for (const hash of ['#/locks?text=between', `#/${view}`]) {
      const changed = new Promise((resolve) =>
        addEventListener('hashchange', resolve, { once: true }),
      );
      location.hash = hash;
      await changed;
    }
    dispatchEvent(new Event('refresh'));
  }, view);
}

const sees = (text: string | RegExp) => page.getByText(text).first().waitFor();
const button = (name: string) => page.getByRole('button', { name, exact: true });
const link = (name: string) => page.getByRole('link', { name, exact: true });
const dialog = () => page.getByRole('dialog');
const starts = () => page.getByRole('group', { name: 'Starts', exact: true });

test('every page says when it is empty', async () => {
  for (const [view, text] of Object.entries({
    overview: 'Last 10m: 0 completed',
    jobs: 'No jobs match',
    'job?id=404': 'There is no such job',
    dead: 'No dead jobs',
    schedules: 'No schedules',
    locks: 'No lock is held',
    processes: `pid ${process.pid}`,
    health: 'Transaction id age',
    'jobs?state=lost': /state must be one of/,
  })) {
    await open(view);
    await sees(text);
  }
});

test('an app with no subscriptions says so', async () => {
  await page.route('**/*call=subscriptions*', (route) => route.fulfill({ json: [] }));
  await open('topics');
  await sees('No subscriptions');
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
  await sees('"even"');
  await page.getByRole('searchbox').fill('ODD');
  await page.keyboard.press('Enter');
  await page.getByText('"even"').first().waitFor({ state: 'detached' });
  await link('Next page').press('Enter');
  await sees('First page');
  await page.reload();
  await sees('First page');
  expect(await page.locator('tbody code').allTextContents()).toEqual(Array(10).fill('"odd"'));

  await button('Cancel all').press('Enter');
  // It is disabled while the jobs are counted, and only a click waits for that by itself.
  await button('Cancel jobs').and(page.locator(':enabled')).press('Enter');
  await sees('Cancelled 60 jobs.');
  expect((await admin.stats('waiting')).ready).toBe(60);
});

test('pauses, resumes and limits a queue', async () => {
  await open('queue?queue=mail');
  await button('Pause').click();
  await dialog().locator('select').selectOption('30 minutes');
  await dialog().getByRole('button', { name: 'Pause' }).click();
  await sees(/Resumes in (29|30) min/);
  await button('Resume').click();
  await sees('Resumed mail.');

  await button('Change limits').click();
  await button('Set limits').click();
  await dialog().getByText('Change one').waitFor();
  await page.getByLabel('Jobs at once', { exact: true }).fill('3');
  await starts().getByLabel('At most').fill('100');
  await starts().getByLabel('Unit').selectOption('min');
  await button('Set limits').click();
  await sees('100 per 1 min');
  expect(await admin.getPolicy('mail')).toMatchObject({
    paused: false,
    overrides: { globalConcurrency: 3, rateLimit: { max: 100, per: 60_000 } },
  });
});

test('a read-only dashboard offers no changes', async () => {
  await open('queue?queue=mail', `${origin}/api/view/`);
  await sees('Jobs at once');
  expect(await page.locator('main button').count()).toBe(0);
});

test('stays live by the server’s clock, says when it is not, and asks nothing in a hidden tab', async () => {
  page = await newPage({ timezoneId: 'America/New_York', locale: 'en-US' });
  await page.clock.install({ time: Date.now() + 3 * 3_600_000 });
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
  await until(async () => (await page.clock.runFor(2000), link('newcomer').isVisible()));

  const definition = { queue: 'digest', cron: '0 9 29 2 *', timeZone: 'Asia/Tokyo' };
  await app.get(ScheduleService).upsert('tokyo', definition);
  await app
    .get(ScheduleService)
    .upsert('soon', { queue: 'digest', every: '1d', startAt: new Date(Date.now() + 7_200_000) });
  await open('schedules');
  const row = page.locator('tr', { hasText: 'Asia/Tokyo' });
  await row.getByText(/Feb 29, \d+, 9:00:00\sAM GMT\+9/).waitFor();
  await row.getByTitle(/Feb 28, \d+, 7:00:00\sPM EST/).waitFor();
  await page
    .locator('tr', { hasText: 'soon' })
    .getByText(/^in \d/)
    .waitFor();

  await page.getByText('live', { exact: true }).waitFor();
  await page.route('**/*call=*', () => undefined);
  await refresh();
  await page.clock.runFor(4100);
  await page.getByText('out of date', { exact: true }).waitFor();
  await page.unrouteAll({ behavior: 'ignoreErrors' });

  const calls = await setHidden(true);
  await page.clock.runFor(60_000);
  expect(await page.evaluate('calls')).toBe(calls);

  await page.context().setOffline(true);
  await setHidden(false);
  await sees('This is out of date. The server cannot be reached.');
});

const many = (name: string, total: number, job: (n: number) => object) =>
  queue.enqueueMany(
    name,
    Array.from({ length: total }, (_, n) => ({ payload: n, ...job(n) })),
  );
const die = async (name: string, messages: string[], options = {}) => {
  const before = (await admin.stats(name)).dead;
  const jobs = await many(name, messages.length, (n) => ({ payload: messages[n], ...options }));
  await until(async () => (await admin.stats(name)).dead === before + messages.length);
  return jobs.map((job) => job.id);
};
const backdate = (name: string, span: string) =>
  database.query('update pgqueue.job set run_at = run_at - $2::interval where queue = $1', [
    name,
    span,
  ]);
const card = (name: string) => page.getByRole('region', { name, exact: true });

describe('an action touches what the screen shows', () => {
  test('a typed group is never dropped, and the dialog says how many and whose', async () => {
    await many('tenants', 9, (n) => ({ group: n < 2 ? 'acme' : 'globex' }));
    await open('jobs?queue=tenants&state=waiting');
    await button('Delete all').waitFor();
    await page.getByLabel('Group').fill('acme ');
    await sees('Press Search to apply');
    expect(await button('Delete all').count()).toBe(0);
    await link('ready').click();
    await button('Delete all').click();
    await dialog().getByText('acme (2)', { exact: true }).waitFor();
    await queue.enqueue('tenants', 'later', { group: 'acme' });
    await button('Delete jobs').click();
    await sees('Deleted 2 jobs.');
    expect((await admin.stats('tenants')).ready).toBe(8);
  });

  test('ports and codes are causes of their own, ids are not, and every request’s jobs add up', async () => {
    const causes = [
      'connect ECONNREFUSED 10.0.0.1:6379',
      'connect ECONNREFUSED 10.0.0.1:5672',
      'code 1062',
      'code 1213',
    ];
    const orders = ['Order 7 is lost', 'Order 404 is lost', 'Order 12345 is lost'];
    const requests = ['req_BFM8si59BckCBq', 'req_aQzXkwPPlmnRtu', 'req_9xk2LLa0qpZ1mm'];
    const [id] = await die('fail', [...orders, ...causes, ...requests]);
    await open('dead?queue=fail');
    await sees('code 1062');
    expect(await page.locator('.count').allTextContents()).toEqual(['3', '3', '1', '1', '1', '1']);

    await open(`job?id=${id}`);
    await link('Dead jobs like this one').click();
    await sees('Order 404');
    await link('Only this exact message').click();
    await button('Delete all').click();
    await button('Delete jobs').click();
    await sees('Deleted 1 job.');
    await link('Show similar messages too').click();
    await sees('Order 12345');
    await open(`jobs?state=dead&errorOf=${id}@1`);
    await sees('The job that stood for this error is gone');

    await database.query(
      `insert into pgqueue.ended_job
       select (jsonb_populate_record(j, jsonb_build_object('id', nextval('pgqueue.job_id')))).*
       from pgqueue.ended_job j, generate_series(1, 10100) where j.errors -> -1 ->> 'message' = 'code 1062'`,
    );
    await open('dead');
    await page.getByText('10,101', { exact: true }).waitFor();
    await sees('code 1213');
  });

  test('all that waits on an ordering key goes in one action', async () => {
    await many('line', 4, (n) => ({ orderingKey: 'k', ...(n === 0 && { delay: '1h' }) }));
    await open('jobs?queue=line&state=scheduled');
    await button('Delete all').click();
    await sees('may start at once');
    await open('jobs?queue=line&state=waiting');
    await dialog().waitFor({ state: 'detached' });
    await button('Delete all').click();
    await button('Delete jobs').click();
    await sees('Deleted 4 jobs.');
    expect(ranInLine).toEqual([]);
  });

  test('cancelling dead jobs warns of their removal, and a cancelled flow job has no Retry', async () => {
    const { broken } = await queue.enqueueFlow({
      broken: { queue: 'fail', payload: 'in a flow', group: 'flows' },
      later: { queue: 'fail', payload: 'never', after: ['broken'] },
    });
    await jobReaches(admin, broken, 'dead');
    await open('jobs?queue=fail&state=dead&group=flows');
    await button('Cancel all').click();
    await dialog().getByText('even one that was dead, is removed for good').waitFor();
    await button('Cancel jobs').click();
    await sees('Cancelled 1 job.');
    await open(`job?id=${broken}`);
    await button('Delete').waitFor();
    expect(await page.locator('main button').allTextContents()).toEqual(['Delete']);
  });

  test('a group beyond the thousand that are listed can be found and changed', async () => {
    await database.query(`select pgqueue.set_policy('crowd', 'g' || n, '{"pauseMs": null}')
      from generate_series(1000, 2001) n`);
    await queue.enqueue('crowd', 1, { group: 'g2001' });
    await open('queue?queue=crowd&text=g2000');
    await card('Groups with their own rules').getByText('Resume', { exact: true }).click();
    await sees('That group has no rules of its own.');
    await card('Busiest and most delayed groups').getByText('Resume', { exact: true }).click();
    await sees('Resumed g2001 in crowd.');
    await open('queue?queue=crowd');
    await page.locator('[type=search]').fill('g1999');
    await page.keyboard.press('Enter');
    await page.waitForURL(/queue=crowd&text=g1999/);
    await database.query(`select pgqueue.set_policy('crowd', 'g' || n, '{"pauseMs": 0}')
      from generate_series(1000, 2001) n`);
  });

  test('a pause trims its group and points out an unknown one, and a double click resumes one', async () => {
    await admin.pause('line');
    await many('line', 3, (n) => ({ group: n ? 'globex' : 'acme' }));
    await admin.pause('line', { group: 'acme' });
    await open('queue?queue=line');
    await card('Busiest and most delayed groups').getByText('globex').waitFor();
    await sees('because the queue is paused');
    await button('Change limits').first().click();
    await dialog().getByLabel('Jobs at once, per group').fill('2');
    await dialog().getByLabel('Group', { exact: true }).fill('Globex');
    await button('Set limits').click();
    await sees('There is no job of the group “Globex”');
    await button('Close').click();

    await open('queue?queue=tenants');
    await page.locator('.page-header').getByText('Pause').click();
    await dialog().getByLabel('Group', { exact: true }).fill('globex ');
    await dialog().getByRole('button', { name: 'Pause' }).click();
    await sees('Paused globex in tenants.');
    await admin.pause('tenants', { group: 'initech' });
    await refresh();
    const resume = card('Groups with their own rules').getByText('Resume', { exact: true });
    await resume.first().click();
    await sees('Resumed globex in tenants. But nothing will run: the queue has no worker.');
    await card('Groups with their own rules').getByText('globex').waitFor({ state: 'detached' });
    await resume.dispatchEvent('click', { detail: 2 });
    await page.reload();
    await resume.waitFor();
    expect((await admin.getPolicy('tenants')).groups.map(({ group }) => group)).toEqual([
      'initech',
    ]);
  });

  test('lowering one window keeps its name and the daily cap, unless the limits have changed', async () => {
    const daily = { max: 1000, per: 86_400_000 };
    const rateLimit = [{ max: 10, per: 1000, name: 'stripe' }, daily];
    await admin.setLimits('tenants', { globalConcurrency: 4, rateLimit });
    const lower = async () => {
      await card('Limits').getByText('Change limits').click();
      await starts().getByLabel('At most').first().fill('8');
    };
    await open('queue?queue=tenants');
    await lower();
    await admin.setLimits('tenants', { globalConcurrency: 5 });
    await button('Set limits').click();
    await dialog().getByText('have changed since they were read').waitFor();
    await button('Close').click();
    await card('Limits').getByText(/^5 /).waitFor();
    await lower();
    await button('Set limits').click();
    await sees('8 per 1 s, shared as “stripe”; 1,000 per 1 d');
    await button('Reset').first().click();
    await sees('is back to no limit');
    expect((await admin.getPolicy('tenants')).overrides).toEqual({
      rateLimit: [{ max: 8, per: 1000, name: 'stripe' }, daily],
    });
  });

  test('chosen rows are acted on, and the report says what was passed over', async () => {
    const [taken] = await die('fail', ['taken'], { unique: 'u', tags: ['t'] });
    const [free, left] = await die('fail', ['free', 'left'], { tags: ['t'] });
    const holder = await queue.enqueue('fail', 'holder', { unique: 'u', delay: '1h' });
    await open('jobs?tag=t');
    for (const id of [taken, free]) await page.getByLabel(`Choose job ${id}`).check();
    await button('Retry 2 chosen').click();
    await button('Retry jobs').click();
    await sees('Retried 1 job. Passed over 1, each because another job with its unique key');
    expect((await admin.getJob(left))?.errors).toHaveLength(1);
    await open('jobs?key=u');
    await link(`#${holder.id}`).waitFor();
  });
});

describe('the page claims only what it knows', () => {
  test('a search finds what is typed as the page shows it, and keeps the focus', async () => {
    const id = await queue.enqueue('orders', { orderId: 101234 }).then((job) => job.id);
    for (const text of ['101234 ', '"orderId": 101234', `#${id}`]) {
      await open('jobs?queue=orders&text=nothing');
      await sees('No jobs contain this text');
      await page.getByRole('searchbox').fill(text);
      await page.keyboard.press('Enter');
      await link(`#${id}`).waitFor();
      expect(await page.evaluate('document.activeElement.type')).toBe('search');
    }
  });

  test('a search that takes several requests shows its matches on one page', async () => {
    await many('haystack', 3, () => ({ payload: 'needle' }));
    // Each answer is cut to one job, as when the server's time for a request runs out.
    await page.route('**/*call=jobs*', async (route) => {
      const input = JSON.parse(decodeURIComponent(route.request().headers()['x-pg-queue-input']));
      const filter = { queue: 'haystack', limit: 1, cursor: input.cursor };
      const { jobs, cursor } = await admin.listJobs(filter);
      await route.fulfill({ json: { jobs, cursor } });
    });
    await open('jobs?queue=haystack&text=needle');
    await page.locator('.card:not([aria-label]) tbody tr').nth(2).waitFor();
    await page.getByText('Still searching').waitFor({ state: 'detached' });
    expect(await page.locator('.card:not([aria-label]) tbody tr').count()).toBe(3);
    expect(await page.getByText(/Next page|Keep searching/).count()).toBe(0);
  });

  test('one box finds a key or a tag, and a row shows its kind and deadline', async () => {
    const options = {
      group: 'acme',
      unique: 'INV-7',
      tags: ['user:7'],
      kind: 'invoice',
      deadline: '2h',
    };
    const { id } = await queue.enqueue('keyed', 1, options);
    await open('jobs?text=INV-7');
    await card('Jobs with this key').getByText(`#${id}`).waitFor();
    await open('jobs?text=user:7');
    await card('Jobs with this tag').getByText('deadline in 2 h').waitFor();
    await queue.enqueue('keyed', 2, { kind: 'welcome' });
    await open('queue?queue=keyed');
    await card('Unfinished jobs by kind').getByText('invoice').click();
    await sees('kind invoice');
    await button('Cancel all').click();
    await dialog().getByText('invoice (1)', { exact: true }).waitFor();
  });

  test('a full last page has no next one', async () => {
    const jobs = times(50, (n) => ({
      id: String(n),
      queue: 'haystack',
      state: 'ready',
      runAt: null,
    }));
    // The second answer is of a search that has gone on and found no more.
    await page.route('**/*call=jobs*', (route) => {
      const isFirst = !route.request().headers()['x-pg-queue-input'].includes('cursor');
      return route.fulfill({
        json: isFirst ? { jobs, cursor: 'more' } : { jobs: [], cursor: null },
      });
    });
    await open('jobs?kind=rare');
    await page.locator('tbody tr').nth(49).waitFor();
    await page.getByText('Still searching').waitFor({ state: 'detached' });
    expect(await page.getByText('Next page').count()).toBe(0);
  });

  test('a list of one group follows its jobs', async () => {
    const { id } = await queue.enqueue('brief', 1, { group: 'acme' });
    await jobReaches(admin, id, 'running');
    await open('jobs?queue=brief&group=acme');
    await page.locator('tbody').getByText('running').waitFor();
    brief.open();
    await jobReaches(admin, id, 'completed');
    await refresh();
    await page.locator('tbody').getByText('completed').waitFor();
  });

  test('Run now in a paused queue says that the job will not start', async () => {
    await admin.pause('brief');
    const { id } = await queue.enqueue('brief', 1, { delay: '1h' });
    await open(`job?id=${id}`);
    await button('Run now').click();
    await sees('is due now. But nothing will run: the queue is paused');
  });

  test('the overview and the topics say which paused group keeps a queue behind', async () => {
    await admin.pause('tenanted', { group: 'acme' });
    await queue.enqueue('tenanted', 1, { group: 'acme' });
    await backdate('tenanted', '1 minute');
    for (const view of ['overview', 'topics']) {
      await open(view);
      await page
        .locator('tr', { hasText: 'tenanted' })
        .getByText('the group acme is paused')
        .waitFor();
    }
    await link('tenanted').click();
    await sees('Its jobs wait because the group acme is paused.');
  });

  test('a job that cannot start, a handler that goes on and an unknown queue say so', async () => {
    const later = await queue.enqueue('orders', 1, { delay: '1h' });
    await open(`job?id=${later.id}`);
    await button('Run now').click();
    await sees('the queue has no worker');

    const { id } = await queue.enqueue('stubborn', 1);
    await jobReaches(admin, id, 'running');
    await admin.cancel(id);
    await open(`job?id=${id}`);
    await sees('cancelled, still running');
    expect(await page.locator('main button').count()).toBe(0);
    stubborn.open();

    await open('queue?queue=mial');
    await sees('There is no such queue');
  });

  test("a schedule's interval and bounds are shown, and that it has ended", async () => {
    const schedules = app.get(ScheduleService);
    const startAt = '2040-01-01T00:00:00Z';
    await schedules.upsert('bounded', { queue: 'bounded', every: '90m', startAt, limit: 5 });
    await schedules.upsert('over', { queue: 'bounded', cron: '@daily', endAt: new Date(0) });
    await open('schedules');
    for (const text of ['every 90 min', 'from Jan 1, 2040', '5 of 5 left', 'ended'])
      await sees(text);
    await Promise.all(['bounded', 'over'].map((name) => schedules.remove(name)));
  });

  test('a schedule that no process declares is listed as not firing', async () => {
    // Its queue has no handler either, or the app would remove it as one that has left the code.
    await database.query(
      `insert into pgqueue.schedule (name, due_at, cron, time_zone, missed, queue, payload, options, declaration, undeclared_at)
       values ('nightly', now(), '0 3 * * *', 'UTC', 'skip', 'stopped', 'null', '{}', '{}', now())`,
    );
    await open('schedules');
    await page.locator('tr', { hasText: 'nightly' }).getByText('not firing').waitFor();
    await page.getByRole('searchbox').fill('NIGHT');
    await page.keyboard.press('Enter');
    await page.getByText('tokyo').first().waitFor({ state: 'detached' });
    await button('Pause').click();
    await button('Resume').click();
    await sees('But it fires only once its app runs');
  });

  test('an earlier attempt’s error is found, and the timeline tells a manual retry', async () => {
    const [id] = await die('fail', ['first cause']);
    await admin.update(id, { payload: 'second cause' });
    await admin.retry(id);
    await until(async () => (await admin.getJob(id))?.errors.length === 2);
    await open('jobs?queue=fail&state=dead&text=first+cause');
    await link(`#${id}`).click();
    await sees('Attempt 1 failed, in round 2');

    await database.query(
      `update pgqueue.ended_job set errors = to_jsonb(array_fill(errors -> 0, '{20}')) where id = $1`,
      [id],
    );
    const line = { id, process: 1, ticket: 1, attempt: 1, ageMs: 0, message: '"a"' };
    const lines = times(501, (position) => ({ ...line, position }));
    await database.query('select pgqueue.save_log_lines($1, 500)', [JSON.stringify(lines)]);
    await refresh();
    await sees('Only this first error and the last 19 are kept.');
    await sees('only the last 500 lines are kept');
  });

  test('schedules have a way back a page', async () => {
    await database.query(
      `insert into pgqueue.schedule (name, due_at, cron, time_zone, missed, queue, payload, options)
       select 'paged ' || n, 'infinity', '0 3 * * *', 'UTC', 'skip', 'paged', 'null', '{}' from generate_series(100, 200) n`,
    );
    await open('schedules?text=paged');
    await page.getByText('Next page').click();
    await sees('paged 200');
    await page.getByText('Previous page').click();
    await sees('paged 100');
    await database.query(`delete from pgqueue.schedule where queue = 'paged'`);
  });

  test('a retired subscription is shown as paused, and it and an @OnJobDead are removed', async () => {
    await database.query(
      `insert into pgqueue.subscription (pattern, queue) values ('order.*', 'retired')`,
    );
    await database.query(`select pgqueue.set_death_listener('dead:old', 'old')`);
    await admin.pause('retired');
    await open('topics');
    await page.locator('tr', { hasText: 'retired' }).getByText('paused').waitFor();
    for (const name of ['retired', 'dead:old']) {
      const row = page.locator('tr', { hasText: name });
      await row.getByText('Remove').click();
      await button('Remove it').click();
      await row.waitFor({ state: 'detached' });
    }
  });

  test('failed fetches are grouped and found by their causes', async () => {
    const dropping = createServer((socket) => socket.once('data', () => socket.end()));
    await once(dropping.listen(0, '127.0.0.1'), 'listening');
    const ports = [await freePort(), dropping.address().port];
    await die(
      'fetching',
      times(5, (n) => `http://127.0.0.1:${ports[n % 2]}/`),
    );
    dropping.close();
    await open('dead?queue=fetching');
    await page
      .locator('li', { hasText: 'other side closed' })
      .getByText('2', { exact: true })
      .waitFor();
    await page.locator('li', { hasText: 'ECONNREFUSED' }).getByText('Retry all').click();
    await dialog().getByText('fetching (3)').waitFor();
    await open('jobs?queue=fetching&text=ECONNREFUSED');
    await sees('fetch failed');
    expect(await page.locator('tbody tr').count()).toBe(3);
  });

  test('locks have their holders, and the check its findings', async () => {
    await app.get(Locks).run('report:7', async () => {
      await open('locks');
      await page.locator('tr', { hasText: 'report:7' }).getByText(`pid ${process.pid}`).waitFor();
    });
    await database.query(`insert into pgqueue.job_tag (tag, job_id) values ('stray', 987654321)`);
    await open('health');
    await button('Check now').click();
    await card('Stored jobs').getByText('#987654321 The job is gone').waitFor();
    await database.query(`delete from pgqueue.job_tag where tag = 'stray'`);
  });
});

describe('the page can be read', () => {
  test('queues sort by lag, and hours look unlike minutes', async () => {
    for (const [name, span] of [
      ['a little late', '2 minutes'],
      ['very late', '3 hours'],
    ]) {
      await queue.enqueue(name, 1);
      await backdate(name, span);
    }
    await open('overview');
    await link('very late').waitFor();
    await link('by lag').click();
    await page.locator('[aria-current=true]', { hasText: 'by lag' }).waitFor();
    await link('1h').click();
    await sees('Last 1h');
    await page.locator('tbody tr:first-child', { hasText: 'very late' }).waitFor();
    const toneOf = (name: string) =>
      page.locator('tr', { hasText: name }).locator('.number .pill').getAttribute('data-tone');
    expect([await toneOf('very late'), await toneOf('a little late')]).toEqual([
      'critical',
      'warning',
    ]);
  });

  test('“Waits for” begins with the dead job, and counts those that it leaves out', async () => {
    const idle = Array.from({ length: 12 }, (_, n) => [`idle${n}`, { queue: 'idle', payload: n }]);
    const before = { ...Object.fromEntries(idle), broken: { queue: 'fail', payload: 'x' } };
    const last = { queue: 'idle', payload: 0, after: Object.keys(before) };
    const ids = await queue.enqueueFlow({ ...before, last });
    await jobReaches(admin, ids.broken, 'dead');
    await open(`job?id=${ids.last}`);
    expect(await page.locator('dt:text("Waits for") + dd p').first().textContent()).toMatch(
      /broken dead/,
    );
    await sees('3 more');
    await card('Flow').getByText('It waits for broken dead').waitFor();
  });

  test('a long name is whole in its tooltip, and leaves the buttons in view', async () => {
    const name = 'long-'.repeat(30);
    await app.get(ScheduleService).upsert(name, { queue: name, cron: '0 0 29 2 *' });
    await queue.enqueue(name, 1);
    await page.setViewportSize({ width: 1000, height: 700 });
    for (const view of ['overview', 'schedules']) {
      await open(view);
      const row = page.locator('tr', { has: page.getByTitle(name) });
      const { x, width } = await row.getByRole('button', { name: 'Pause' }).boundingBox();
      expect(x + width).toBeLessThan(1000 - 28);
    }
  });

  test('a long error leaves a dialog’s title and buttons in view', async () => {
    await die('fail', ['wordy '.repeat(600)]);
    await open('dead?queue=fail');
    await page.locator('li', { hasText: 'wordy' }).getByText('Retry all').click();
    await dialog().getByText('fail (1)').waitFor();
    expect(await dialog().evaluate((box) => box.scrollHeight - box.clientHeight)).toBe(0);
  });

  test('under redaction, a search says why it cannot be acted on', async () => {
    await queue.enqueue('guarded', { name: 'ada', secret: 1 });
    await open('jobs?queue=guarded&state=ready&text=ada', `${origin}/api/redacted`);
    await sees('With redaction on, a search cannot select jobs');
    expect(await button('Delete all').count()).toBe(0);
  });

  test.each(['light', 'dark'] as const)(
    'all text has a contrast of 4.5 in %s',
    async (colorScheme) => {
      await page.emulateMedia({ colorScheme });
      await queue.enqueue('contrast', 1);
      await die('fail', ['for contrast']);
      for (const [view, drawn] of [
        ['overview', 'td .faint'],
        ['jobs?queue=fail', 'td .bad'],
        ['dead', '.count'],
      ]) {
        await open(view);
        await page.locator(drawn).first().waitFor();
        expect(await page.evaluate(textsBelowContrast, 4.5)).toEqual([]);
      }
    },
  );
});

test('shows which steps are undone, and leads to the job that can undo the rest', async () => {
  const { id } = await queue.enqueue('undone', 1);
  await until(async () => (await admin.getJob(id))?.compensation?.state === 'dead');
  await open(`job?id=${id}`);
  await card('Compensation').getByText('the warehouse is away').waitFor();
  await card('Compensation').getByText('To undo what is left').waitFor();
  expect(await card('Compensation').locator('dd p').allTextContents()).toEqual([
    'charge undone',
    'reserve not undone',
  ]);
  expect(await button('Retry').count()).toBe(0);
  await card('Compensation').getByRole('link').last().click();
  await button('Cancel').click();
  await dialog()
    .getByText(/NOT undone.*reserve: 1/)
    .waitFor();
  await button('Close').click();
  isWarehouseBack = true;
  await button('Retry').click();
  await until(async () => (await refresh(), page.getByText('The undo is done').isVisible()), {
    interval: 200,
  });
  await link(`#${id}`).waitFor();
});

test('edits a dead job’s payload, and sends a waiting job its message', async () => {
  const approval = { by: 'Zoë '.repeat(10_000) };
  const { id } = await queue.enqueue('approval', 'wrong');
  await jobReaches(admin, id, 'dead');
  await open(`job?id=${id}`);
  await button('Edit and retry').click();
  await dialog().getByLabel('Payload').fill('{');
  await button('Save and retry').click();
  await sees('cannot be read as JSON');
  await dialog().getByLabel('Payload').fill('"right"');
  await button('Save and retry').click();
  await until(async () => (await admin.getJob(id))?.waitingFor[0]?.kind === 'message');
  await refresh();
  await button('Send approved').click();
  await card('Children').waitFor();
  await card('Log').getByText('asking for approval').first().waitFor();
  await button('Send').click();
  await dialog().getByText('The payload is empty').waitFor();
  await dialog().getByLabel('Payload').fill(JSON.stringify(approval));
  await button('Send').click();
  await jobReaches(admin, id, 'completed');
  expect((await admin.getJob(id))?.result).toEqual({ name: 'approved', payload: approval });
});

test('pauses a schedule, and runs it now', async () => {
  await app
    .get(ScheduleService)
    .upsert('leap', { queue: 'leap', cron: '0 0 29 2 *', overlap: 'allow' });
  await open('schedules');
  const row = page.locator('tr', { hasText: 'leap' });
  await row.getByRole('button', { name: 'Pause' }).click();
  await row.getByText('paused').waitFor();
  await row.getByText('Run now').click();
  await app.get(ScheduleService).runNow('leap');
  await button('Enqueue job').click();
  await dialog().getByText('run by hand since it was read').waitFor();
  await button('Close').click();
  await open('schedules');
  await row.getByText('Run now').click();
  await button('Enqueue job').click();
  await sees(/Enqueued job \d+ in leap/);
  expect((await admin.stats('leap')).ready).toBe(2);
});

test('an action that is stopped says what may still happen', async () => {
  await queue.enqueue('halted', 1);
  await open('jobs?queue=halted&state=ready');
  await page.route('**/*call=deleteMany*', () => undefined);
  await button('Delete all').click();
  await button('Delete jobs').click();
  await button('Stop').click();
  await sees('Stopped. Deleted 0 jobs, and perhaps');

  const answer = gate();
  await page.route('**/*call=pause*', (route) => answer.then(() => route.continue()));
  await open('queue?queue=halted');
  await button('Pause').click();
  await dialog().getByRole('button', { name: 'Pause' }).click();
  await button('Close').click();
  await sees('The change may still be made');
  answer.open();
  await sees('Paused halted.');
});

test('a workflow sets a misfit aside, tells its history in order, and says what a cancel sets off', async () => {
  const { id } = await queue.enqueue('shipping', 1);
  await jobReaches(admin, id, 'blocked');
  await open(`job?id=${id}`);
  await button('Send picked-up').click();
  expect(await dialog().getByLabel('Payload').inputValue()).toBe('');
  await dialog().locator('.json').getByText('"carrier":').waitFor();
  await dialog().getByLabel('Payload').fill('{}');
  await button('Send').click();
  await sees(/does not fit its schema.*carrier/);
  expect((await admin.getJob(id)).unreadCount).toBe(0);
  await dialog().getByRole('checkbox').check();
  await button('Send').click();
  // On a slow machine the dialog closes before the verdict, which the page then shows.
  await until(async () => (await admin.getJob(id))?.unreadMessages[0]?.misfit);
  await sees(/The job has set it aside.*carrier|Sent “picked-up”/);
  await queue.sendTo(id, PickedUp, { carrier: 'DHL' });
  await until(
    async () => (await admin.getJob(id))?.children && (await admin.getJob(id)).state === 'blocked',
  );

  await open(`job?id=${id}`);
  await card('Unread messages').getByText('set aside', { exact: true }).waitFor();
  await card('Unfinished children').getByText('leg').first().waitFor();
  const titles = await page.locator('.timeline strong').allTextContents();
  expect(titles.filter((title) => title.includes('“'))).toEqual([
    'Step “charge”',
    'Sleep “packing” ended',
    'Received “picked-up”',
  ]);
  await button('Cancel').click();
  await dialog()
    .getByText(/will be undone.*charge: 1/)
    .waitFor();
  await dialog()
    .getByText(/cancelled too.*leg: 2/)
    .waitFor();
  await admin.update(id, { priority: 1 });
  await button('Cancel job').click();
  await dialog().getByText('it has changed since it was read').waitFor();
});

test('a cancel is refused once a child has more to undo, and a message once its wait has one', async () => {
  await admin.pause('shipping');
  const { id } = await queue.enqueue('convoy', 1);
  await jobReaches(admin, id, 'blocked');
  const [child] = (await admin.listJobs({ parent: id })).jobs;
  await open(`job?id=${id}`);
  await button('Cancel').click();
  await sees(/cancelled too.*shipping: 1/);
  await admin.resume('shipping');
  await jobReaches(admin, child.id, 'blocked');
  await button('Cancel job').click();
  await sees('What this sets off has changed');
  await sees(/will be undone.*charge: 1/);
  expect((await admin.getJob(id)).state).toBe('blocked');
  await button('Cancel job').click();
  await sees(`Cancelled job ${id}.`);

  const waiting = await queue.enqueue('shipping', 1);
  await jobReaches(admin, waiting.id, 'blocked');
  await admin.pause('shipping');
  await open(`job?id=${waiting.id}`);
  await button('Send picked-up').click();
  await queue.sendTo(waiting.id, PickedUp, { carrier: 'DHL' });
  await dialog().getByLabel('Payload').fill('{"carrier":"UPS"}');
  await button('Send').click();
  await sees('that wait has been answered');
  expect((await admin.getJob(waiting.id)).unreadCount).toBe(1);
});

test('ending a sleep is asked first, and a held job is found from its queue', async () => {
  const { id } = await queue.enqueue('deployed', 1);
  await jobReaches(admin, id, 'scheduled');
  isDeployed = true;
  await open(`job?id=${id}`);
  await button('Run now').click();
  await button('End the sleep').click();
  await until(async () => (await admin.getJob(id))?.held);
  await open('queue?queue=deployed');
  await link('List the held jobs').click();
  await link(`#${id}`).click();
  await card('Held').getByText('would start "bill" before the stored "charge"').waitFor();
  await admin.cancel(id);
});

test('an encoded payload is edited, and a message’s schema read, on Fastify with the codec and not without it', async () => {
  const sealed = await startDashboards(database, [Dashboard.forRoot({ authorize: uncached })], {
    adapter: new FastifyAdapter({ skipMiddie: true }),
    codec: aesGcmCodec([Buffer.alloc(32, 1)]),
    providers: [
      handler('sealed wait', (job: Job) => job.receive(PickedUp)),
      handler('sealed', (job: Job) =>
        job.payload === 'right' ? 1 : Promise.reject(new PermanentError('no')),
      ),
    ],
  });
  const { id } = await sealed.queue.enqueue('sealed', 'wrong');
  await jobReaches(admin, id, 'dead');
  await open(`job?id=${id}`);
  await button('Retry').waitFor();
  expect(await button('Edit and retry').count()).toBe(0);
  const { stamp, payload } = await admin.getJob(id);
  const query = new URLSearchParams({
    token: 'a b',
    call: 'retryWith',
    input: JSON.stringify({ id, stamp }),
  });
  const init = { method: 'POST', headers: { 'x-pg-queue': '1' }, body: JSON.stringify(payload) };
  expect(await (await fetch(`${origin}/api/queues?${query}`, init)).text()).toContain(
    'The payload is encoded',
  );

  await open(`job?id=${id}`, `${sealed.origin}/queues`);
  await button('Edit and retry').click();
  expect(await dialog().getByLabel('Payload').inputValue()).toBe('"wrong"');
  await dialog().getByLabel('Payload').fill('"right"');
  await button('Save and retry').click();
  await jobReaches(admin, id, 'completed');
  expect((await admin.getJob(id)).payload).toMatch(/^pg-queue:encoded:/);

  const waiting = await sealed.queue.enqueue('sealed wait', 1);
  await jobReaches(admin, waiting.id, 'blocked');
  const schemaAt = async (url: string) =>
    (await callDashboard(url, 'GET messageSchema', { id: waiting.id, name: 'picked-up' })).body;
  expect(await schemaAt(`${sealed.origin}/queues`)).toMatchObject({ required: ['carrier'] });
  expect(await schemaAt(`${origin}/api/view`)).toBeNull();
});
