import { execFile } from 'node:child_process';
import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { createScratch, readSource, ROOT } from '../support/index.js';

export const manifest = JSON.parse(readSource('package.json'));

// What npm, Nx, git and Jest tell their children would tie a command to this checkout.
const OF_THIS_RUN =
  /^(NX_|GIT_|JEST_|NODE_(ENV|OPTIONS|PATH)$|npm_config_(loglevel|local_prefix)$)/;

/** Resolves to a command's standard output, or rejects with all that it wrote. */
export async function run(cwd: string, [program, ...args]: string[], env = {}): Promise<string> {
  const inherited = Object.entries(process.env).filter(([name]) => !OF_THIS_RUN.test(name));
  const options = { cwd, env: { ...Object.fromEntries(inherited), ...env }, timeout: 540_000 };
  const { stdout } = await promisify(execFile)(program!, args, options).catch((error) => {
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

/** Each peer at the lowest version of its range's first or last alternative. */
export function lowestPeers(end: 'first' | 'last', without: string[] = []): Record<string, string> {
  const peers = Object.entries<string>(manifest.peerDependencies);
  const lowest = (range: string): string =>
    range.match(/\d+\.\d+\.\d+/g)!.at(end === 'first' ? 0 : -1)!;
  return Object.fromEntries(
    peers.filter(([name]) => !without.includes(name)).map(([name, range]) => [name, lowest(range)]),
  );
}

/** Makes an app outside the checkout from the shared fixtures and its own, and installs it. */
export async function installApp(
  fixture: string,
  packageJson: object,
  compilerOptions: object,
): Promise<string> {
  const { path } = createScratch();
  for (const folder of ['shared', fixture]) {
    cpSync(join(ROOT, 'test/packaging/fixtures', folder), join(path, 'src'), { recursive: true });
  }
  const decorators = { experimentalDecorators: true, emitDecoratorMetadata: true };
  const common = { strict: true, target: 'ES2023', rootDir: 'src', outDir: 'dist', ...decorators };
  const tsconfig = { compilerOptions: { ...common, ...compilerOptions }, include: ['src'] };
  writeFileSync(join(path, 'tsconfig.json'), JSON.stringify(tsconfig));
  writeFileSync(join(path, 'package.json'), JSON.stringify({ private: true, ...packageJson }));
  await run(path, ['npm', 'install', '--prefer-offline', '--no-audit', '--no-fund']);
  return path;
}

export const isInstalled = (app: string, name: string): boolean =>
  existsSync(join(app, 'node_modules', name));

/** Compiles an app, and gives the errors in its own files and in this package's declarations. */
export async function compile(app: string): Promise<string[]> {
  const output: string = await run(app, ['node_modules/.bin/tsc']).catch((error) => error.message);
  const errors = output.split('\n').filter((line) => /error TS\d+/.test(line));
  return errors.filter((line) => !/^node_modules\/(?!nestjs-pg-queue\/)/.test(line));
}
