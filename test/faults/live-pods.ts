import { bundled, startProcess, startProxy, type TestDatabase, until } from '../support/index.js';

const POD = bundled(new URL('fixtures/live-pod.ts', import.meta.url));

/** A process of `live-pod.ts`, behind a proxy of its own. */
export async function startLivePod(db: TestDatabase, env: Record<string, string> = {}) {
  const proxy = await startProxy(db.directUrl);
  const child = startProcess(POD, {
    env: { ...env, DATABASE_URL: proxy.url },
  });
  const ports = (await child.message((message) => typeof message === 'object')) as Record<
    string,
    number
  >;
  return { child, proxy, ports };
}

export type LivePod = Awaited<ReturnType<typeof startLivePod>>;

export async function killListeners(db: TestDatabase): Promise<void> {
  const listeners = `from pg_stat_activity
    where datname = current_database() and application_name = 'nestjs-pg-queue listener'`;
  await until(async () => (await db.query(`select pg_terminate_backend(pid) ${listeners}`)).length);
}

/** Keeps a pod from the database while `work` sends messages, and lets those expire unread. */
export async function expireUnread(db: TestDatabase, pod: LivePod, work: () => Promise<unknown>) {
  pod.proxy.refuse();
  pod.proxy.cut();
  await work();
  await db.query('update pgqueue.channel_segment set payloads = null');
  pod.proxy.resume();
}
