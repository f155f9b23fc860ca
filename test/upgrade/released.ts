import { execFileSync } from 'node:child_process';
import {
  bundled,
  createScratch,
  ROOT,
  startProcess,
  type TestDatabase,
  type TestProcess,
} from '../support/index.js';

/** A release, and the number of the format in which it stores its data. */
export interface Release {
  format: number;
  commit: string;
}

/** Oldest first. A shallow clone lacks them: run `git fetch --unshallow`. */
export const RELEASES: readonly Release[] = [
  { format: 1, commit: 'd457d88' },
  { format: 2, commit: '8a027e0' },
];

export const LATEST_RELEASE = RELEASES.at(-1)!;

const git = (...args: string[]): Buffer =>
  execFileSync('git', args, { cwd: ROOT, maxBuffer: Infinity });

/** The paths of a release's files that match. */
export function releasedPaths({ commit }: Release, pattern: RegExp): string[] {
  const paths = git('ls-tree', '-r', '--name-only', commit).toString().split('\n');
  return paths.filter((path) => pattern.test(path));
}

export function readReleased({ commit }: Release, path: string): string {
  return git('show', `${commit}:${path}`).toString();
}

/** A folder with a release's packages, which run on this checkout's dependencies. */
function checkOut({ commit }: Release): string {
  const { path } = createScratch();
  const input = git('archive', commit, 'package.json', 'packages', 'scripts');
  execFileSync('tar', ['-x'], { cwd: path, input });
  execFileSync(process.execPath, ['scripts/embed-sql.js'], { cwd: path });
  return path;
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

/** What a handler on a released pod gets beside its job. */
export interface PodTools {
  /** The release's exports, such as `PermanentError`. */
  library: Record<string, unknown>;
  /** Tells the test, which waits with `pod.message(text)` or reads `pod.messages`. */
  say(text: string): void;
  /** Says `text`, and waits until the test calls `held.release` or kills the pod. */
  hold(text: string): Promise<void>;
}

/** Its text is sent to the pod, so it can use only its arguments. Write it as an arrow function. */
export type PodHandler = (job: never, tools: PodTools) => unknown;

export interface PodOptions {
  /** More handlers by queue, each alone or as `[handler, options]`. */
  handlers?: Record<string, PodHandler | [PodHandler, object]>;
  /** The other keys are options of `PgQueueModule`. */
  [option: string]: unknown;
}

const pods: TestProcess[] = [];

export function killPods(): Promise<unknown> {
  return Promise.all(pods.splice(0).map((pod) => pod.kill()));
}

/** An app on a release's code, in a process of its own. See fixtures/released-pod.ts. */
export async function startReleasedPod(
  release: Release,
  db: TestDatabase,
  { handlers = {}, ...options }: PodOptions = {},
) {
  const fixture = new URL('fixtures/released-pod.ts', import.meta.url);
  const program = bundled(fixture, release.commit, () => checkOut(release));
  const sources = Object.entries(handlers).map(([queue, given]) => {
    const [handle, handlerOptions = {}] = [given].flat();
    return [queue, String(handle), handlerOptions];
  });
  const pod = startProcess<Reply>(program, {
    args: [db.directUrl, JSON.stringify(options), JSON.stringify(sources)],
  });
  pods.push(pod);
  await pod.message('ready');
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
