import { once } from 'node:events';
import { createServer, connect, type AddressInfo, type Socket } from 'node:net';
import { disposable } from '../../test/support/index.js';

/** A reverse proxy on loopback, which answers 502 while nothing listens at its target's port. */
export async function startReverseProxy(target: () => string): Promise<string> {
  const sockets = new Set<Socket>();
  const server = createServer((client) => {
    const upstream = connect(Number(new URL(target()).port), '127.0.0.1');
    sockets.add(client).add(upstream);
    client.on('error', () => upstream.destroy());
    upstream.on('connect', () => client.pipe(upstream).pipe(client));
    upstream.on('error', ({ code }: NodeJS.ErrnoException) => {
      if (code !== 'ECONNREFUSED') return client.destroy();
      client.resume().end('HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\n\r\nBad Gateway');
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  disposable(async () => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
