import { Notifier, type StoredChannel } from 'nestjs-pg-queue';
import { until } from '../support/index.js';
import { type AppOptions, startApp } from '../support/nest-app.js';

export async function startPod(db: { url: string; directUrl: string }, options?: AppOptions) {
  const pod = await startApp(db, options);
  return { ...pod, notifier: pod.app.get(Notifier) };
}

/** Subscribes, and notes payloads, gaps as `gap:reason`, and ids. */
export async function follow(notifier: Notifier, channel: StoredChannel, after?: string) {
  const seen: unknown[] = [];
  const ids: string[] = [];
  const subscription = await notifier.subscribe(
    channel,
    (event) => {
      seen.push(event.type === 'gap' ? `gap:${event.reason}` : event.payload);
      ids.push(event.id);
    },
    { after },
  );
  const first = (count: number) => until(() => seen.length >= count && seen);
  return { seen, ids, first, ...subscription };
}
