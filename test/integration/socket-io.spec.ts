import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { aesGcmCodec, defineChannel } from 'nestjs-pg-queue';
import { PgIoAdapter, PgIoEmitter } from 'nestjs-pg-queue/socket.io';
import { io as client } from 'socket.io-client';
import { createDatabase, disposable, startProxy, until } from '../support/index.js';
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

describe('servers in one process', () => {
  async function start(channel: string, options = {}, urls: { url; directUrl } = db) {
    const pod = await startPod(urls, options);
    const http = createServer().listen(0, '127.0.0.1');
    await once(http, 'listening');
    const io = Object.assign(new PgIoAdapter(pod.app, { channel }), {
      httpServer: http,
    }).createIOServer(0);
    disposable(() => io.close());
    async function connect() {
      const url = `http://127.0.0.1:${(http.address() as AddressInfo).port}`;
      const socket = client(url, {
        transports: ['websocket'],
        forceNew: true,
        reconnection: false,
      });
      disposable(async () => socket.close());
      const seen: unknown[] = [];
      socket.on('value', (value) => seen.push(value));
      socket.on('question', (answer) => answer(socket.id));
      await new Promise<void>((resolve) => socket.once('connect', resolve));
      return { socket, seen };
    }
    return { ...pod, io, connect };
  }

  test('a packet that the codec refuses is dropped alone, and an outage of the codec drops none', async () => {
    let isDown = false;
    const encode = (text: string) => {
      if (isDown || text.includes('forbidden')) throw new Error('Refused.');
      return text;
    };
    const options = { codec: { encode, decode: (text: string) => text } };
    const [a, b] = [await start('codec', options), await start('codec', options)];
    const { socket, seen } = await b.connect();
    // Nest has one logger for a process, which is that of the last app.
    const { logs } = b;
    for (const value of [1, 'forbidden', 2]) a.io.emit('value', value);
    await until(() => seen.includes(2));
    isDown = true;
    a.io.emit('value', 3);
    await until(() => logs.some((line) => line.includes('Sending socket.io packets')));
    isDown = false;
    await until(() => seen.includes(3));
    expect([seen, socket.connected]).toEqual([[1, 2, 3], true]);
    expect(logs.filter((line) => line.includes('refused a socket.io packet'))).toHaveLength(1);
  });

  test('a server that has lost its database does not answer as if it were alone', async () => {
    const proxy = await startProxy(db.directUrl);
    const cutOff = await start('cut', {}, { url: proxy.url, directUrl: proxy.url });
    const { socket } = await (await start('cut')).connect();
    const ids = async () => (await cutOff.io.timeout(4000).fetchSockets()).map(({ id }) => id);
    await until(async () => (await ids()).length === 1);
    proxy.refuse();
    proxy.cut();
    await expect(ids()).rejects.toThrow('timeout reached');
    proxy.resume();
    expect(await until(ids)).toEqual([socket.id]);
  });

  test('an emitter with no gateway reaches rooms in order, and is never waited for', async () => {
    const { io, connect } = await start('emitter');
    const [member, other] = [await connect(), await connect()];
    const heard = [];
    io.on('news', (text) => heard.push(text));
    const { notifier } = await startPod(db);
    const emitter = () => new PgIoEmitter(notifier, { channel: 'emitter' });
    emitter().in(member.socket.id).socketsJoin('room');
    emitter().to('room').emit('value', Buffer.from('a'));
    emitter().of('/elsewhere').emit('value', 'elsewhere');
    emitter().except('room').emit('value', 'others');
    emitter().serverSideEmit('news', 'to servers');
    for (const value of [1, 2]) emitter().emit('value', value);
    await emitter().flush();
    await until(() => member.seen.includes(2) && other.seen.includes(2));
    expect([member.seen, other.seen]).toEqual([
      [Buffer.from('a'), 1, 2],
      ['others', 1, 2],
    ]);
    expect([heard, await io.of('/').adapter.serverCount()]).toEqual([['to servers'], 1]);

    expect(() => emitter().emit('value', 'x'.repeat(2 ** 24))).toThrow(/over \d+ bytes/);
    expect(() => emitter().serverSideEmit('who', () => undefined)).toThrow(/only sends/);
    await expect(async () => emitter().fetchSockets()).rejects.toThrow(/only sends/);
    await expect(emitter().timeout(1).emitWithAck('question')).rejects.toThrow(/only sends/);
    expect(() => new PgIoEmitter(undefined)).toThrow(/a Notifier/);
    emitter().in('room').disconnectSockets();
    await until(() => !member.socket.connected);
    expect(other.socket.connected).toBe(true);
  });

  test('a server that has just started asks all the others, and a local question only its own', async () => {
    const running = await start('young');
    running.io.on('who', (answer) => answer('running'));
    const { socket } = await running.connect();
    const { io } = await start('young');
    const [sockets, servers, clients] = await Promise.all([
      io.fetchSockets(),
      io.serverSideEmitWithAck('who'),
      io.timeout(20_000).emitWithAck('question'),
    ]);
    expect([sockets.map(({ id }) => id), servers, clients]).toEqual([
      [socket.id],
      ['running'],
      [socket.id],
    ]);
    expect(await running.io.local.timeout(20_000).emitWithAck('question')).toEqual([socket.id]);
  });
});
