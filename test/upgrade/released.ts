import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createScratch, ROOT, startProcess, type TestDatabase } from '../support/index.js';

/** The latest release. A shallow clone lacks it: run `git fetch --unshallow`. */
const RELEASED_COMMIT = 'd457d88';

const git = (...args: string[]): Buffer =>
  execFileSync('git', args, { cwd: ROOT, maxBuffer: Infinity });

/** The paths of the release's files that match. */
export function releasedPaths(pattern: RegExp): string[] {
  const paths = git('ls-tree', '-r', '--name-only', RELEASED_COMMIT).toString().split('\n');
  return paths.filter((path) => pattern.test(path));
}

export function readReleased(path: string): string {
  return git('show', `${RELEASED_COMMIT}:${path}`).toString();
}

let folder: string | undefined;

/** A folder with the release's source, ready to run on this checkout's dependencies. */
export function buildReleased(): string {
  if (folder) return folder;
  const { path } = createScratch();
  const input = git('archive', RELEASED_COMMIT, 'package.json', 'packages', 'scripts');
  execFileSync('tar', ['-x'], { cwd: path, input });
  symlinkSync(join(ROOT, 'node_modules'), join(path, 'node_modules'));
  execFileSync(process.execPath, ['scripts/embed-sql.js'], { cwd: path });
  return (folder = path);
}

export interface Load {
  ids: string[];
  errors: string[];
  longestMs: number;
}

interface Reply {
  id?: number;
  value?: unknown;
  error?: string;
}

/** An app on the released code, in a process of its own. See fixtures/released-pod.ts. */
export async function startReleasedPod(db: TestDatabase, options: object = {}) {
  const pod = startProcess<Reply>(new URL('fixtures/released-pod.ts', import.meta.url), {
    args: [buildReleased(), db.directUrl, JSON.stringify(options)],
  });
  // It compiles the release's source as it loads, which takes long on a busy machine.
  await pod.until(() => pod.messages.includes('ready' as never), { timeout: 120_000 });
  let calls = 0;
  /** Calls a method, such as `queue.enqueue`, `admin.pause` or `load.start`. */
  const call = async <T = { id: string }>(method: string, ...args: unknown[]): Promise<T> => {
    const id = ++calls;
    pod.send({ id, method, args });
    const { value, error } = await pod.message((reply) => reply.id === id);
    if (error) throw new Error(error);
    return value as T;
  };
  const close = async (): Promise<void> => {
    await call('app.close');
    await pod.kill();
  };
  return Object.assign(pod, { call, close });
}
