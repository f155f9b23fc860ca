import { spawn } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { createScratch, type Exit, ROOT, TestProcess } from '../support/index.js';

/** A folder for the tests' files. */
export const folder = createScratch().path;
const bin = join(folder, 'pg-queue.mjs');

// Compiled once, since each of the many runs would otherwise compile every source file. With its
// libraries inside, it also starts in half the time.
symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
const { metafile } = await build({
  entryPoints: [join(ROOT, 'packages/cli/src/bin.ts')],
  outfile: bin,
  bundle: true,
  external: ['pg-native'],
  banner: {
    js: "import * as nodeModule from 'node:module'; const require = nodeModule.createRequire(import.meta.url);",
  },
  platform: 'node',
  format: 'esm',
  metafile: true,
});

/** The npm packages that any command loads. */
export const loadedPackages = Object.keys(metafile.inputs).flatMap(
  (path) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? [],
);

export interface Finished extends Exit {
  stdout: string;
  stderr: string;
}

/** The real program on one database. */
export function cliFor(url: string | undefined, env: NodeJS.ProcessEnv = {}) {
  const start = (...args: string[]) => {
    const child = spawn(process.execPath, [bin, ...args], {
      env: { ...process.env, DATABASE_URL: url, ...env },
    });
    const running = new TestProcess(child);
    const texts = { stdout: '', stderr: '' };
    child.stdin.on('error', () => undefined);
    child.stdout.on('data', (text: string) => (texts.stdout += text));
    child.stderr.on('data', (text: string) => (texts.stderr += text));
    const finished = running.exited.then((exit): Finished => ({ ...exit, ...texts }));
    return Object.assign(running, { stdin: child.stdin, texts, finished });
  };
  const run = (...args: string[]): Promise<Finished> => start(...args).finished;
  const pipe = (input: string | Buffer, ...args: string[]): Promise<Finished> => {
    const running = start(...args);
    running.stdin.end(input);
    return running.finished;
  };
  const json = async (...args: string[]) => {
    const { code, stdout, stderr } = await run(...args, '--json');
    if (code !== 0) throw new Error(`It exited with ${code}: ${stderr}`);
    return JSON.parse(stdout);
  };
  return { start, run, pipe, json };
}
