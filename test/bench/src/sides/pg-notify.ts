import pg from 'pg';
import pgListen from 'pg-listen';
import type { NotifySide, Setup } from './side.js';

/** `pg` is a bare client, the ceiling for receiving; `pg-listen` is the usual library. */
export async function openNotifier({ side, url }: Setup): Promise<NotifySide> {
  if (side === 'pg') {
    const client = new pg.Client(url);
    await client.connect();
    const handlers = new Map<string, () => void>();
    client.on('notification', ({ channel }) => handlers.get(channel)?.());
    return {
      subscribe(channel, onMessage) {
        handlers.set(channel, onMessage);
        return client.query(`LISTEN ${pg.escapeIdentifier(channel)}`);
      },
      notify: (channel, payload) => client.query('SELECT pg_notify($1, $2)', [channel, payload]),
    };
  }

  // Its types declare a default export, but the module itself is the function.
  const createSubscriber = pgListen as unknown as typeof pgListen.default;
  // Plain text, as on our side: by default it would pay for JSON both ways.
  const subscriber = createSubscriber<Record<string, string>>(
    { connectionString: url },
    { parse: String, serialize: String },
  );
  await subscriber.connect();
  return {
    async subscribe(channel, onMessage) {
      subscriber.notifications.on(channel, onMessage);
      await subscriber.listenTo(channel);
    },
    notify: (channel, payload) => subscriber.notify(channel, payload),
  };
}
