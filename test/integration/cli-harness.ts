import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { run as runProgram } from '../../packages/cli/src/program.js';
import { createModuleFolder, type Exit, ROOT, TestProcess } from '../support/index.js';

/** A folder for the tests' files. */
export const folder = createModuleFolder();
const bin = join(folder, 'pg-queue.mjs');

let packages: string[] | undefined;

/**
 * Compiles the program for the first process of a file, and gives the npm packages that any command loads.
 * With its libraries inside, it starts in half the time.
 */
export function bundleCli(): string[] {
  if (packages) return packages;
  const { metafile } = buildSync({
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
  return (packages = Object.keys(metafile.inputs).flatMap(
    (path) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? [],
  ));
}

export interface Finished extends Exit {
  stdout: string;
  stderr: string;
}

/** The real program on one database. `run` and `json` call it in this process, unless there is an `env`. */
export function cliFor(url: string | undefined, env?: NodeJS.ProcessEnv) {
  const start = (...args: string[]) => {
    bundleCli();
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
  const run = async (...args: string[]): Promise<Finished> => {
    if (env) return start(...args).finished;
    const texts = { stdout: '', stderr: '' };
    const code = await runProgram(['--url', url ?? '', ...args], {
      stdout: { write: (text) => (texts.stdout += text) },
      stderr: { write: (text) => (texts.stderr += text) },
    });
    return { code, signal: null, ...texts };
  };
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
