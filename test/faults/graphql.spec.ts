import { createClient } from 'graphql-ws';
import WebSocket from 'ws';
import { createDatabase, disposable, times, until } from '../support/index.js';
import { expireUnread, killListeners, type LivePod, startLivePod } from './live-pods.js';

const db = await createDatabase();
const [a, b] = await Promise.all([startLivePod(db), startLivePod(db)]);

function clientOf(pod: LivePod) {
  const url = `ws://127.0.0.1:${pod.ports.graphql}`;
  const client = createClient({
    url,
    webSocketImpl: WebSocket,
    retryAttempts: 0,
    lazyCloseTimeout: 60_000,
  });
  disposable(async () => client.dispose());
  return client;
}

const publisher = clientOf(a);
const publish = (room: string, n: number) =>
  new Promise<void>((complete, error) =>
    publisher.subscribe(
      { query: `{ publish(room: "${room}", n: ${n}) }` },
      { next() {}, complete, error },
    ),
  );

/** The protocol does not say when a subscription is in force, so this sends -1 until it is. */
async function subscribe(pod: LivePod, room: string) {
  const state = { seen: [] as number[], isLive: false, error: undefined as any };
  clientOf(pod).subscribe<{ n: number }>(
    { query: `subscription { n(room: "${room}") }` },
    {
      next: ({ data }) => (data!.n < 0 ? (state.isLive = true) : state.seen.push(data!.n)),
      error: (error) => (state.error = error),
      complete() {},
    },
  );
  await until(async () => (await publish(room, -1), state.isLive));
  return state;
}

test("subscribers on both servers miss nothing when the listeners' backends are killed", async () => {
  const other = await subscribe(b, 'other');
  const subscribers = [await subscribe(a, 'room'), await subscribe(b, 'room')];
  for (let n = 0; n < 60; n++) {
    await publish('room', n);
    if (n === 20) await killListeners(db);
  }
  await until(() => subscribers.every(({ seen }) => seen.length >= 60));
  for (const { seen } of subscribers) expect(seen).toEqual(times(60, (n) => n));
  expect(other).toMatchObject({ seen: [], error: undefined });
});

test('a gap ends the subscription with an error that the client sees', async () => {
  const subscriber = await subscribe(b, 'gap');
  await expireUnread(db, b, () => publish('gap', 1));
  const error = await until(() => subscriber.error);
  expect(error.reason ?? error[0].message).toMatch(/missed events \(expired\)/);
  expect(subscriber.seen).toEqual([]);
});
