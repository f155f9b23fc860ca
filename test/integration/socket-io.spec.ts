import { randomBytes } from 'node:crypto';
import { createServer } from 'node:http';
import { aesGcmCodec, defineChannel } from 'nestjs-pg-queue';
import { PgIoAdapter } from 'nestjs-pg-queue/socket.io';
import { createDatabase, until } from '../support/index.js';
import { follow, startPod } from './stored-channels-harness.js';

const db = await createDatabase();
const Packets = defineChannel('socket.io', { keepFor: '1h' }).for('/socket.io');

/** A server without clients, which notes what the other servers tell it. */
async function startServer(keys: Buffer[]) {
  const { app, notifier } = await startPod(db, { codec: aesGcmCodec(keys) });
  const adapter = new PgIoAdapter(app, { server: { connectionStateRecovery: {} } });
  const io = Object.assign(adapter, { httpServer: createServer() }).createIOServer(0);
  const heard: string[] = [];
  io.on('news', (text: string) => heard.push(text));
  await until(() => notifier.ready(Packets).then(() => true));
  return { io, notifier, heard };
}

test('a new server does not act on old packets that follow one it cannot decode', async () => {
  const [oldKey, newKey] = [randomBytes(32), randomBytes(32)];
  await (
    await startPod(db, { codec: aesGcmCodec([oldKey]) })
  ).notifier.notify(Packets, {
    server: 'gone',
    first: 1,
    entries: [],
  });
  const running = await startServer([newKey, oldKey]);
  const stored = await follow(running.notifier, Packets);
  running.io.serverSideEmit('news', 'before');
  await until(() => JSON.stringify(stored.seen).includes('before'));

  const started = await startServer([newKey]);
  running.io.serverSideEmit('news', 'after');
  await until(() => started.heard.includes('after'));
  expect(started.heard).toEqual(['after']);
});
