import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Server, type ServerOptions } from 'socket.io';
import { io } from 'socket.io-client';
import { libraryOf } from './catalog.js';
import type { Setup } from './side.js';

async function createIoServer(setup: Setup): Promise<Server> {
  const library = libraryOf(setup.side);
  if (library === 'ours') {
    const { PgIoAdapter } = await import('nestjs-pg-queue/socket.io');
    const app = await (await import('./ours.js')).boot(setup);
    return new PgIoAdapter(app).createIOServer(undefined as never);
  }
  let adapter: unknown;
  if (library === 'redis') {
    const { Redis } = await import('ioredis');
    const { createAdapter } = await import('@socket.io/redis-adapter');
    const client = new Redis(setup.redisPort!, '127.0.0.1');
    adapter = createAdapter(client, client.duplicate());
  } else {
    const { Pool } = await import('pg');
    const { createAdapter } = await import('@socket.io/postgres-adapter');
    adapter = createAdapter(new Pool({ connectionString: setup.url }));
  }
  return new Server({ adapter } as ServerOptions);
}

/** Resolves once it has found the other server. */
export async function serve(
  setup: Setup,
): Promise<{ port: number; broadcast(payload: object): void }> {
  const http = createServer().listen(0, '127.0.0.1');
  await once(http, 'listening');
  const server = (await createIoServer(setup)).attach(http);
  while ((await server.of('/').adapter.serverCount()) < 2) {
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  return {
    port: (http.address() as AddressInfo).port,
    broadcast: (payload) => void server.emit('message', payload),
  };
}

export async function connect(port: number, onMessage: () => void): Promise<void> {
  const socket = io(`http://127.0.0.1:${port}`, { transports: ['websocket'] });
  await new Promise<void>((resolve) => socket.on('message', onMessage).once('connect', resolve));
}
