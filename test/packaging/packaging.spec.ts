import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { createDatabase, ROOT } from '../support/index.js';
import {
  compile,
  gitUrl,
  installApp,
  installPrismaApp,
  pack,
  removeOptionalPeers,
  run,
} from './consumer.js';

// `npm run test:latest` takes today's peers. A git install builds the whole workspace, so only it tries that.
const APPS =
  process.env.PEERS === 'latest'
    ? [
        ['latest', 'the tarball'],
        ['latest', 'a git URL'],
      ]
    : [
        ['lowest', 'the tarball'],
        ['locked', 'the tarball'],
      ];
const SLOW = 600_000;

async function onNewDatabase(app: string, command: string[]) {
  return run(app, command, { DATABASE_URL: (await createDatabase()).directUrl });
}

let packed, installed;

beforeAll(async () => void (packed = await pack()), SLOW);

describe.each(APPS)('an app on the %s peers, installed from %s', (peers, source) => {
  let app, errors;

  beforeAll(async () => {
    app = await installApp(
      peers,
      source === 'a git URL' ? await gitUrl() : `file:${packed.tarball}`,
    );
    installed = join(app, 'node_modules/nestjs-pg-queue');
    errors = await compile(app);
  }, SLOW);

  test('compiles, with the typings of every entry point', () => {
    expect(errors).toEqual([]);
  });

  test(
    'works, finds every internal that we rely on, and starts and stops in order',
    async () => {
      expect(JSON.parse(await onNewDatabase(app, ['node', 'dist/main.js']))).toEqual({
        life: [
          ...['global init', 'root init', 'heard', 'global ready', 'root ready', 'first job'],
          ...['last job', 'root destroyed', 'global destroyed'],
        ],
        rolledBack: expect.stringMatching(/no job/i),
        committed: ['DESK', 'SOFA'],
        firstHeard: 'desk',
        cached: { one: 1 },
        tenants: ['a 1', 'b 1', 'a 2'],
        invoice: { total: 42 },
        gateway: 'ran',
        probes: [200, 200, 200],
        dashboard: [403, 200],
        complaints: [],
        refused: [/HasTenant refused/, /Filtered: negative/, /ContextIdStrategy threw/].map(
          expect.stringMatching,
        ),
      });
    },
    SLOW,
  );

  if (peers === 'lowest') {
    test(
      "passes its own Jest's run",
      async () => {
        const output = await run(app, ['node_modules/.bin/jest', '--json']);
        expect(JSON.parse(output.trim().split('\n').at(-1))).toMatchObject({ numPassedTests: 1 });
      },
      SLOW,
    );
  }

  if (source === 'a git URL') {
    test('gets the same files as the tarball holds', () => {
      const files = readdirSync(installed, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => relative(installed, join(entry.parentPath, entry.name)))
        .filter((path) => !path.startsWith('node_modules'));
      expect(files.sort()).toEqual(packed.files.toSorted());
    });
  }

  test(
    "runs the README's example and the pg-queue command without the optional peers",
    async () => {
      expect(await removeOptionalPeers(app)).toEqual([]);
      const db = await createDatabase();
      const inApp = (...command) => run(app, command, { DATABASE_URL: db.directUrl });
      expect(await inApp('node', 'dist/run-readme.js')).toBe('Welcome, ada@example.com\n');
      await inApp('node_modules/.bin/pg-queue', 'enqueue', 'ship', '{"item":"rug"}');
      expect(await db.query("select payload from pgqueue.jobs where queue = 'ship'")).toEqual([
        { payload: { item: 'rug' } },
      ]);
    },
    SLOW,
  );
});

test(
  'a Prisma app with no TypeORM compiles, and runs with its probes, dashboard, traces and command',
  async () => {
    const app = await installPrismaApp(`file:${packed.tarball}`);
    expect(existsSync(join(app, 'node_modules/typeorm'))).toBe(false);
    expect(await compile(app)).toEqual([]);
    const db = await createDatabase();
    await db.query('create table notes (text text primary key)');
    const inApp = (...command) => run(app, command, { DATABASE_URL: db.directUrl });
    expect(JSON.parse(await inApp('node', 'dist/main.js'))).toEqual({
      result: { text: 'Re: Hello' },
      pages: [200, 200, 200],
      traced: ['send reply', 'process reply'],
    });
    expect(await inApp('node_modules/.bin/pg-queue', 'status')).toContain('reply');
  },
  SLOW,
);

describe('the tarball', () => {
  test('it holds the builds, the manual and the notices, and nothing else', () => {
    const builtOrPage = /^dist\/(esm|cjs)\/.*\.(js|d\.ts)$|^docs\/.*\.md$/;
    const others = packed.files.filter((path) => !builtOrPage.test(path));
    expect(packed.files).toContain('docs/reference.md');
    expect(others.sort()).toEqual([
      'CHANGELOG.md',
      'LICENSE',
      'README.md',
      'dist/cjs/package.json',
      'package.json',
    ]);
  });

  const filesWith = (text: string, ending: RegExp) =>
    packed.files
      .filter((path) => ending.test(path))
      .filter((path) => readFileSync(join(installed, path), 'utf8').includes(text));

  test('its typings hold no internal member', () => {
    expect(filesWith('@internal', /\.js$/)).not.toEqual([]);
    expect(filesWith('@internal', /\.d\.ts$/)).toEqual([]);
  });

  test('it names no package of the workspace', () => {
    expect(filesWith('@pg-queue/', /\.(js|ts|json)$/)).toEqual([]);
  });

  test('publint and are-the-types-wrong find nothing', async () => {
    const output = await run(ROOT, ['node', 'test/packaging/lint-tarball.js', packed.tarball]);
    expect(JSON.parse(output)).toEqual({ publint: [], hasTypes: true, typeProblems: [] });
  }, 300_000);
});
