import { jest } from '@jest/globals';
import {
  Inject,
  Injectable,
  Module,
  Scope,
  UnauthorizedException,
  VersioningType,
} from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { PgQueueModule } from 'nestjs-pg-queue';
import { PgQueueDashboardModule as Dashboard } from 'nestjs-pg-queue/dashboard';
import { callDashboard, startDashboards } from '../support/dashboard-app.js';
import { createDatabase } from '../support/index.js';

// Fastify's layer for Express middleware requires an ES module, which Jest can do only on Node 24.
jest.unstable_mockModule('@fastify/middie', () => ({ default: undefined }));
const { FastifyAdapter } = await import('@nestjs/platform-fastify');

const db = await createDatabase();
const KEY = { 'x-key': 'sesame' };
const authorize = async (request) => request.headers['x-key'] === 'sesame';

@Module({ providers: [{ provide: 'key', useFactory: async () => 'sesame' }], exports: ['key'] })
class KeyModule {}

@Injectable()
class KeyGuard {
  constructor(@Inject('key') private readonly key: string) {}
  canActivate(context) {
    return context.switchToHttp().getRequest().headers['x-key'] === this.key;
  }
}

@Injectable({ scope: Scope.REQUEST })
class ScopedGuard {
  constructor(@Inject(REQUEST) private readonly request: unknown) {}
  canActivate() {
    return authorize(this.request);
  }
}

describe.each(['express', 'fastify'] as const)('on %s, under a prefix', (platform) => {
  let base: string;
  let admin;
  let queue;

  beforeAll(async () => {
    const imports = [KeyModule];
    const dashboards = [
      Dashboard.forRoot({ authorize }),
      Dashboard.forRoot({ path: '/ops/guarded/', guards: [KeyGuard], imports }),
      Dashboard.forRoot({ path: 'scoped', guards: [ScopedGuard] }),
      Dashboard.forRootAsync({
        imports,
        path: 'sesame',
        useFactory: () => ({ guards: [KeyGuard] }),
      }),
      Dashboard.forRootAsync({ path: 'early', useFactory: () => ({ authorize }) }),
      Dashboard.forRoot({ path: 'both', authorize, guards: [{ canActivate: () => true }] }),
      Dashboard.forRoot({ path: 'view', authorize: () => true, readOnly: true }),
      Dashboard.forRoot({ path: 'truthy', authorize: () => 'no' }),
      Dashboard.forRoot({
        path: 'throws',
        authorize: () => Promise.reject(new UnauthorizedException()),
      }),
    ];
    const started = await startDashboards(db, dashboards, {
      adapter: platform === 'fastify' ? new FastifyAdapter({ skipMiddie: true }) : undefined,
      maxPayloadBytes: 100_000,
      configure(app) {
        app.setGlobalPrefix('api');
        app.enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
        app.enableCors({ origin: true, credentials: true });
      },
    });
    ({ admin, queue } = started);
    base = `${started.origin}/api`;
  });

  const seen = async (queue: string) => ({ queue, stamp: (await admin.getPolicy(queue)).stamp });
  const isPaused = async (queue: string) => (await admin.getPolicy(queue)).paused;

  test.each(['queues', 'ops/guarded', 'scoped', 'sesame', 'early', 'both'])(
    '/%s opens only to the key',
    async (path) => {
      const url = `${base}/${path}`;
      const queue = `${platform} ${path}`;
      const refused = await fetch(url);
      expect([refused.status, await refused.text()]).toEqual([
        403,
        expect.stringMatching(/^Access is denied. Sign in/),
      ]);
      expect((await callDashboard(url, 'GET queues')).status).toBe(403);
      expect((await callDashboard(url, 'POST pause', { queue })).status).toBe(403);
      expect(await isPaused(queue)).toBe(false);

      const page = await fetch(url, { headers: KEY });
      expect(page.headers.get('content-type')).toBe('text/html; charset=utf-8');
      expect(page.headers.get('content-security-policy')).toMatch(
        /^default-src 'none'; script-src 'sha256-/,
      );
      await page.text();
      expect((await callDashboard(url, 'GET queues', {}, KEY)).text).not.toContain(queue);
      expect((await callDashboard(url, 'POST pause', await seen(queue), KEY)).status).toBe(200);
      expect((await callDashboard(url, 'GET queues', {}, KEY)).body).toContainEqual(
        expect.objectContaining({ queue, paused: true }),
      );
    },
  );

  test('only true authorizes, and what authorize throws is the answer', async () => {
    const refused = await fetch(`${base}/truthy`);
    expect([refused.status, await refused.text()]).toEqual([
      403,
      expect.stringContaining('Sign in'),
    ]);
    expect((await fetch(`${base}/throws`)).status).toBe(401);
  });

  test('a typed payload comes as the body, and is held to the app’s limit', async () => {
    const { id } = await queue.enqueue('edited', 1, { delay: '1h' });
    const { stamp } = await admin.getJob(id);
    const post = async (payload: string) => {
      const query = new URLSearchParams({
        call: 'retryWith',
        input: JSON.stringify({ id, stamp }),
      });
      const init = {
        method: 'POST',
        headers: { ...KEY, 'x-pg-queue': '1' },
        body: JSON.stringify(payload),
      };
      const response = await fetch(`${base}/queues?${query}`, init);
      return [response.status, await response.text()];
    };
    const [fits, over] = ['é'.repeat(40_000), 'é'.repeat(60_000)];
    expect(await post(over)).toEqual([413, expect.stringMatching(/100,?000/)]);
    expect(await post(fits)).toEqual([200, '{"done":true}']);
    expect(await admin.getJob(id)).toMatchObject({ payload: fits, state: 'ready' });
  });

  test('a read-only dashboard refuses writes', async () => {
    const { status, body } = await callDashboard(`${base}/view`, 'POST pause', { queue: 'q' });
    expect([status, body]).toEqual([403, { error: 'This dashboard is read-only.' }]);
    expect(await isPaused('q')).toBe(false);
  });

  test('a write from another site, a form or a link is refused, even with CORS wide open', async () => {
    const url = `${base}/queues`;
    const pause = async (headers) =>
      callDashboard(url, 'POST pause', await seen('x'), { ...KEY, ...headers });
    for (const headers of [
      { 'sec-fetch-site': 'cross-site' },
      { 'sec-fetch-site': 'same-site' },
      { origin: 'null' },
      { origin: 'http://other.test', 'x-forwarded-host': 'other.test' },
    ]) {
      expect((await pause(headers)).status).toBe(403);
    }
    const form = await fetch(`${url}?call=pause&input={"queue":"x"}`, {
      method: 'POST',
      headers: KEY,
    });
    expect(form.status).toBe(403);
    expect((await callDashboard(url, 'GET pause', { queue: 'x' }, KEY)).status).toBe(404);
    expect(await isPaused('x')).toBe(false);

    expect((await pause({ origin: new URL(url).origin })).status).toBe(200);
    await admin.resume('x');
  });

  test.each([
    ['GET constructor', {}, 404],
    ['GET jobs', [], 400],
    ['GET jobs', { state: 'gone' }, 400],
    ['GET jobs', { text: '\0' }, 400],
    ['GET jobs', { cursor: 'x' }, 400],
    ['GET jobs', { exactError: 'x' }, 400],
    ['GET jobs', { errorOf: '999@1' }, 404],
    ['GET job', { id: 1 }, 400],
    ['GET history', { range: '1y' }, 400],
    ['POST retry', { id: '1' }, 400],
    ['POST deleteMany', { stamps: { x: '1' } }, 400],
    ['POST deleteMany', { queue: 'q' }, 400],
    ['POST retryMany', { queue: 'q', state: 'ready' }, 400],
    ['POST pause', { queue: 'q' }, 400],
    ['POST runSchedule', { name: 's' }, 400],
    ['GET obstacle', { queue: 'q', group: 7 }, 400],
    ['POST setLimits', { queue: 'q', limits: { globalConcurrency: 0 }, stamp: 'old' }, 400],
    ['POST setLimits', { queue: 'q', limits: { globalConcurrency: 1 }, stamp: 'old' }, 409],
  ] as const)('%s with %j answers %i', async (call, input, status) => {
    const answer = await callDashboard(`${base}/queues`, call, input, KEY);
    expect(answer).toMatchObject({ status, body: { error: expect.any(String) } });
  });
});

test.each([
  [{}, /needs the option authorize or guards/],
  [{ guards: [] }, /needs the option authorize or guards/],
  [{ guards: [undefined] }, /guards must be a list/],
  [{ guards: [KeyModule] }, /guards must be a list/],
  [{ authorize, module: 'billing' }, /found no PgQueueModule named "billing"/],
  [{ authorize: true }, /authorize must be a function/],
  [{ authorize, readonly: true }, /Did you mean "readOnly"/],
  [{ authorize, redact: 'password' }, /redact must be true, a list of keys or a function/],
])('the boot fails with %o', async (options, message) => {
  const boot = async () => startDashboards(db, [Dashboard.forRoot(options)]);
  await expect(boot()).rejects.toThrow(message);
});

test.each([{ readOnly: true }, { redact: true }, { authorize }, { gaurds: [] }])(
  'forRootAsync refuses %o beside the factory, where it would have no effect',
  (misplaced) => {
    const options = { useFactory: () => ({ authorize }), ...misplaced };
    expect(() => Dashboard.forRootAsync(options)).toThrow(/forRootAsync has no option/);
  },
);

test('the boot fails if the factory gives the path, which Nest must know before', async () => {
  const late = Dashboard.forRootAsync({ useFactory: () => ({ authorize, path: 'late' }) });
  await expect(startDashboards(db, [late])).rejects.toThrow(/takes path beside useFactory/);
});

test('shows the PgQueueModule that it names', async () => {
  const { origin } = await startDashboards(db, [
    PgQueueModule.forRoot({ name: 'billing', schema: 'billing', listener: db.directUrl }),
    Dashboard.forRoot({ authorize, module: 'billing' }),
  ]);
  const { stamp } = (
    await callDashboard(`${origin}/queues`, 'GET policy', { queue: 'invoice' }, KEY)
  ).body;
  await callDashboard(`${origin}/queues`, 'POST pause', { queue: 'invoice', stamp }, KEY);
  expect(await db.query('SELECT queue, paused FROM billing.queue_stats')).toEqual([
    { queue: 'invoice', paused: true },
  ]);
});

test('an app’s own filter answers a refusal, such as with its sign-in', async () => {
  const signIn = { catch: (_, host) => host.switchToHttp().getResponse().redirect('/sign-in') };
  const { origin } = await startDashboards(db, [Dashboard.forRoot({ authorize })], {
    configure: (app) => app.useGlobalFilters(signIn),
  });
  const { headers } = await fetch(`${origin}/queues`, { redirect: 'manual' });
  expect(headers.get('location')).toBe('/sign-in');
});
