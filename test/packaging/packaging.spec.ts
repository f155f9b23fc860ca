import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { createDatabase, readSource, ROOT } from '../support/index.js';
import {
  compile,
  gitUrl,
  installApp,
  isInstalled,
  lowestPeers,
  manifest,
  pack,
  run,
} from './consumer.js';

// The rest of the suite runs on the newest peers, so these apps take the oldest that are declared.

const SLOW = 600_000;
const OPTIONAL_PEERS = Object.keys(manifest.peerDependenciesMeta);
const BOTH_ORDERS = { rolledBack: 'JOB_NOT_FOUND', committed: 'DESK', firstHeard: 'desk' };

async function onNewDatabase(app: string, command: string[]) {
  return run(app, command, { DATABASE_URL: (await createDatabase()).directUrl });
}

async function expectBothOrders(app: string) {
  const output = await onNewDatabase(app, ['node', 'dist/main.js']);
  expect(JSON.parse(output)).toEqual(BOTH_ORDERS);
}

async function installNest12(source: string) {
  const dependencies = {
    ...lowestPeers('last', OPTIONAL_PEERS),
    'nestjs-pg-queue': source,
    '@nestjs/typeorm': '^12',
    '@types/node': '^20',
    typescript: manifest.devDependencies.typescript,
  };
  const compilerOptions = { module: 'NodeNext', types: ['node'] };
  const app = await installApp('nest12', { type: 'module', dependencies }, compilerOptions);
  const [, example] = readSource('README.md').match(/^```ts\n([^]*?)^```/m);
  writeFileSync(join(app, 'src/readme.ts'), example);
  return { app, errors: await compile(app) };
}

async function installNest11(source: string) {
  const peers = lowestPeers('first');
  const dependencies = {
    ...peers,
    'nestjs-pg-queue': source,
    '@nestjs/platform-express': peers['@nestjs/core'],
    '@nestjs/testing': peers['@nestjs/core'],
    '@nestjs/typeorm': '^11',
    '@types/jest': '^29',
    '@types/node': '^20',
    jest: '^29',
    typescript: '~5.7',
  };
  const jest = { testMatch: ['<rootDir>/dist/*.check.js'], transform: {}, testTimeout: 120_000 };
  // As `nest new` wrote it for Nest 11. This resolution ignores `exports`.
  const compilerOptions = { module: 'CommonJS', moduleResolution: 'Node10' };
  const app = await installApp('nest11', { dependencies, jest }, compilerOptions);
  return { app, errors: await compile(app) };
}

let packed, nest11, nest12;

beforeAll(async () => {
  const packing = pack();
  const installs = [
    packing,
    packing.then(({ tarball }) => installNest11(`file:${tarball}`)),
    gitUrl().then(installNest12),
  ];
  // A failure must not remove the folders under a command that still runs.
  await Promise.allSettled(installs);
  [packed, nest11, nest12] = await Promise.all(installs);
}, SLOW);

describe('Nest 12, ES modules and TypeORM 1, installed from a git URL', () => {
  test('the types compile without the optional peers', () => {
    expect(OPTIONAL_PEERS.filter((name) => isInstalled(nest12.app, name))).toEqual([]);
    expect(nest12.errors).toEqual([]);
  });

  test('a job and a notification follow their transaction', () => expectBothOrders(nest12.app));

  test("the README's example runs", async () => {
    const output = await onNewDatabase(nest12.app, ['node', 'dist/run-readme.js']);
    expect(output).toBe('Welcome, ada@example.com\n');
  });

  test('it got the same files as the tarball holds', () => {
    const folder = join(nest12.app, 'node_modules/nestjs-pg-queue');
    const files = readdirSync(folder, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => relative(folder, join(entry.parentPath, entry.name)))
      .filter((path) => !path.startsWith('node_modules'));
    expect(files.sort()).toEqual(packed.files.toSorted());
  });
});

describe('Nest 11, CommonJS and TypeORM 0.3, installed from the tarball', () => {
  test('the types of every entry point compile', () => {
    expect(nest11.errors).toEqual([]);
  });

  test('a job and a notification follow their transaction', () => expectBothOrders(nest11.app));

  test("the app's own Jest run passes", async () => {
    const output = await onNewDatabase(nest11.app, ['node_modules/.bin/jest', '--json']);
    expect(JSON.parse(output.trim().split('\n').at(-1))).toMatchObject({ numPassedTests: 2 });
  }, 300_000);

  test('the pg-queue command migrates and enqueues', async () => {
    const db = await createDatabase();
    for (const args of [['migrate'], ['enqueue', 'ship', '{"item":"rug"}']]) {
      await run(nest11.app, ['node_modules/.bin/pg-queue', ...args, '--url', db.directUrl]);
    }
    expect(await db.query('select queue, payload from pgqueue.jobs')).toEqual([
      { queue: 'ship', payload: { item: 'rug' } },
    ]);
  });
});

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
      .filter((path) =>
        readFileSync(join(nest11.app, 'node_modules/nestjs-pg-queue', path), 'utf8').includes(text),
      );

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
