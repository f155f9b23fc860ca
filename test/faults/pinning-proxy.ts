import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import pg from 'pg';
import { disposable } from '../support/index.js';

// AuthenticationOk, BackendKeyData with a made-up process id, and ReadyForQuery.
const WELCOME = Buffer.from(
  '520000000800000000' + '4b0000000c7fffffff00000000' + '5a0000000549',
  'hex',
);
const READY = WELCOME.subarray(-6);

/** A logged-in socket to Postgres, taken from pg so that the proxy need not speak SCRAM. */
async function openBackend(url: string) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  return client.connection.stream.removeAllListeners('data');
}

/** Like RDS Proxy, gives each transaction another backend, until a LISTEN pins the session. */
export async function startPinningProxy(target: string): Promise<string> {
  const clients = new Set<Socket>();
  async function serve(client: Socket): Promise<void> {
    clients.add(client.on('error', () => {}));
    const [, ...backends] = await Promise.all([
      once(client, 'data'),
      openBackend(target),
      openBackend(target),
    ]);
    let [turn, pinned] = [0, false];
    client.on('close', () => backends.forEach((backend) => backend.destroy()));
    client.on('data', (data) => {
      pinned ||= /(?<!UN)LISTEN /.test(data.toString());
      backends[turn % 2]!.write(data);
    });
    for (const backend of backends) {
      backend.on('close', () => client.destroy());
      backend.on('data', (data: Buffer) => {
        if (!pinned && data.subarray(-6).equals(READY)) turn++;
        client.write(data);
      });
    }
    client.write(WELCOME);
  }

  const server = createServer((client) => void serve(client).catch(() => client.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  disposable(() => {
    for (const client of clients) client.destroy();
    return once(server.close(), 'close');
  });
  return `postgres://proxy@127.0.0.1:${(server.address() as AddressInfo).port}/proxy`;
}
