import { execFile } from 'node:child_process';
import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { generatePrisma } from '../fixtures/layers/generate-prisma.js';
import { createScratch, example, readSource, ROOT } from '../support/index.js';

export const manifest = JSON.parse(readSource('package.json'));

// What npm, Nx, git and Jest tell their children would tie a command to this checkout.
const OF_THIS_RUN =
  /^(NX_|GIT_|JEST_|NODE_(ENV|OPTIONS|PATH)$|npm_config_(loglevel|local_prefix)$)/;

/** Resolves to a command's standard output, or rejects with all that it wrote. It may end by SIGTERM. */
export async function run(cwd: string, [program, ...args]: string[], env = {}): Promise<string> {
  const inherited = Object.entries(process.env).filter(([name]) => !OF_THIS_RUN.test(name));
  const options = {
    cwd,
    env: { ...Object.fromEntries(inherited), ...env },
    timeout: 540_000,
    killSignal: 'SIGKILL' as const,
  };
  const { stdout } = await promisify(execFile)(program!, args, options).catch((error) => {
    if (error.signal === 'SIGTERM') return error;
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

/** Builds and packs the checkout, and gives the tarball's path and the files in it. */
export async function pack(): Promise<{ tarball: string; files: string[] }> {
  const { path } = createScratch();
  const output = await run(ROOT, ['npm', 'pack', '--json', '--pack-destination', path]);
  const [{ filename, files }] = JSON.parse(output);
  return { tarball: join(path, filename), files: files.map((file: { path: string }) => file.path) };
}

/** Commits the sources as they are now to a new repository, and gives its URL. */
export async function gitUrl(): Promise<string> {
  const { path } = createScratch();
  const filter = (file: string): boolean =>
    !['.git', '.nx', 'dist', 'node_modules'].includes(basename(file));
  cpSync(ROOT, path, { recursive: true, filter });
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
  await run(path, ['git', 'init', '--quiet']);
  await run(path, ['git', 'add', '.']);
  await run(path, ['git', ...author, 'commit', '--quiet', '--no-gpg-sign', '-m', 'Snapshot']);
  return `git+${pathToFileURL(path).href}`;
}

const locked = JSON.parse(readSource('package-lock.json')).packages;
const lockedVersion = (name: string): string => locked[`node_modules/${name}`].version;

/** The lowest that a peer's range allows. The rest of Nest goes with its core. */
function lowestVersion(name: string): string {
  const nests = name.startsWith('@nestjs/') ? manifest.peerDependencies['@nestjs/core'] : '';
  return (
    (manifest.peerDependencies[name] ?? nests).match(/\d+\.\d+\.\d+/)?.[0] ?? lockedVersion(name)
  );
}

const ES_MODULES = {
  packageJson: { type: 'module' },
  // Jest runs an app's tests in the other setup.
  tsconfig: {
    compilerOptions: { module: 'NodeNext', types: ['node'] },
    exclude: ['src/*.check.ts'],
  },
  tools: { typescript: lockedVersion('@typescript/native') },
};

/** Which versions an app gets, and how it is set up. */
const SETUPS = {
  // As `nest new` wrote it for Nest 11. This resolution ignores `exports`.
  lowest: {
    versionOf: lowestVersion,
    packageJson: {
      jest: { testMatch: ['<rootDir>/dist/*.check.js'], transform: {}, testTimeout: 120_000 },
    },
    tsconfig: { compilerOptions: { module: 'CommonJS', moduleResolution: 'Node10' } },
    tools: { typescript: '5.7.3', jest: '29.7.0', '@types/jest': '29.5.14' },
  },
  locked: { ...ES_MODULES, versionOf: lockedVersion },
  latest: { ...ES_MODULES, versionOf: () => '*' },
};

/** These are large, and the TypeORM app has no use for them. */
const OTHER_LAYERS = ['@prisma/client', 'drizzle-orm', 'kysely'];
const PEERS = Object.keys(manifest.peerDependencies).filter((name) => !OTHER_LAYERS.includes(name));

const PACKAGES = [
  ...PEERS,
  ...['microservices', 'platform-express', 'testing', 'typeorm', 'websockets'].map(
    (name) => `@nestjs/${name}`,
  ),
  ...['@opentelemetry/sdk-trace-node', 'amqp-connection-manager', 'amqplib'],
];

/** Makes the app outside the checkout, with this package from `source`, and installs it. */
export async function installApp(peers: keyof typeof SETUPS, source: string): Promise<string> {
  const { versionOf, packageJson, tsconfig, tools } = SETUPS[peers];
  const { path } = createScratch();
  const write = (file: string, text: string): void => writeFileSync(join(path, file), text);
  cpSync(join(ROOT, 'test/packaging/fixtures/app'), join(path, 'src'), { recursive: true });
  write('src/readme.ts', firstExample('README.md'));
  addHealthChecks(join(path, 'src'));
  write('tsconfig.json', tsconfigOf(tsconfig));
  const dependencies = {
    ...Object.fromEntries(PACKAGES.map((name) => [name, versionOf(name)])),
    ...tools,
    '@types/node': lockedVersion('@types/node'),
    'nestjs-pg-queue': source,
  };
  write('package.json', JSON.stringify({ private: true, ...packageJson, dependencies }));
  const cache = peers === 'latest' ? '--prefer-online' : '--prefer-offline';
  await run(path, ['npm', 'install', cache, '--no-audit', '--no-fund']);
  return path;
}

/** Makes the manual's Prisma app, with no TypeORM, and installs it. */
export async function installPrismaApp(source: string): Promise<string> {
  const { path } = createScratch();
  const write = (file: string, text: string): void => writeFileSync(join(path, file), text);
  cpSync(join(ROOT, 'test/packaging/fixtures/prisma-app'), join(path, 'src'), { recursive: true });
  write('src/manual.ts', example('data-layers.md', 'Prisma', 'mts'));
  addHealthChecks(join(path, 'src'));
  write('tsconfig.json', tsconfigOf(ES_MODULES.tsconfig));
  const names = [
    ...['common', 'core', 'platform-express', 'terminus'].map((name) => `@nestjs/${name}`),
    ...[
      '@prisma/client',
      '@prisma/adapter-pg',
      '@opentelemetry/api',
      '@opentelemetry/sdk-trace-node',
    ],
    ...['pg', 'reflect-metadata', 'rxjs', '@types/node'],
  ];
  const dependencies = {
    ...Object.fromEntries(names.map((name) => [name, lockedVersion(name)])),
    ...ES_MODULES.tools,
    'nestjs-pg-queue': source,
  };
  write('package.json', JSON.stringify({ private: true, type: 'module', dependencies }));
  await run(path, ['npm', 'install', '--prefer-offline', '--no-audit', '--no-fund']);
  generatePrisma(join(path, 'src'));
  return path;
}

function addHealthChecks(folder: string): void {
  cpSync(join(ROOT, 'test/packaging/fixtures/health.module.ts'), join(folder, 'health.module.ts'));
  writeFileSync(join(folder, 'health.ts'), example('getting-started.md', 'Add the probes', 'ts'));
  writeFileSync(join(folder, 'alerts.ts'), firstExample('docs/health.md'));
}

function tsconfigOf(tsconfig: { compilerOptions: object }): string {
  const compilerOptions = {
    ...{ strict: true, target: 'ES2023', rootDir: 'src', outDir: 'dist' },
    ...{ experimentalDecorators: true, emitDecoratorMetadata: true, ...tsconfig.compilerOptions },
  };
  return JSON.stringify({ ...tsconfig, compilerOptions, include: ['src'] });
}

const firstExample = (page: string): string => /^```ts\n([^]*?)^```/m.exec(readSource(page))![1]!;

/** Removes the optional peers but TypeORM, and gives those that the README's example needed for its types. */
export async function removeOptionalPeers(app: string): Promise<string[]> {
  writeFileSync(
    join(app, 'readme.json'),
    JSON.stringify({ extends: './tsconfig.json', include: ['src/readme.ts'] }),
  );
  const files = await run(app, ['node_modules/.bin/tsc', '-p', 'readme.json', '--listFilesOnly']);
  const optional = PEERS.filter(
    (name) => name in manifest.peerDependenciesMeta && name !== 'typeorm',
  );
  for (const name of optional) rmSync(join(app, 'node_modules', name), { recursive: true });
  return optional.filter((name) => files.includes(`/node_modules/${name}/`));
}

/** Compiles an app, and gives the errors in its own files and in this package's declarations. */
export async function compile(app: string): Promise<string[]> {
  const output = await run(app, ['node_modules/.bin/tsc', '--pretty', 'false']).catch((error) => {
    if (!/error TS/.test(error.message)) throw error;
    return error.message as string;
  });
  const isOurs = (line: string): boolean => !/^node_modules\/(?!nestjs-pg-queue\/)/.test(line);
  return output.split('\n').filter((line) => /error TS/.test(line) && isOurs(line));
}
