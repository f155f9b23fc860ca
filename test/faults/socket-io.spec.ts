import { setImmediate as turn } from 'node:timers/promises';
import { io } from 'socket.io-client';
import { createDatabase, disposable, times, until } from '../support/index.js';
import { expireUnread, killListeners, type LivePod, startLivePod } from './live-pods.js';

const range = (count: number, from = 0) => times(count, (n) => from + n);
const next = (socket, event: string) => new Promise((resolve) => socket.once(event, resolve));
const urlOf = (pod: LivePod) => `http://127.0.0.1:${pod.ports.io}`;

async function connect(pod: LivePod, room?: string, namespace = '') {
  const socket = io(urlOf(pod) + namespace, {
    transports: ['websocket'],
    forceNew: true,
    reconnection: false,
  });
  disposable(async () => socket.close());
  const seen: unknown[] = [];
  socket.on('value', (value) => seen.push(value));
  socket.on('question', (answer) => answer(socket.id));
  await next(socket, 'connect');
  if (room) await socket.emitWithAck('join', room);
  return {
    socket,
    seen,
    first: (count: number) => until(() => seen.length >= count && seen),
    send: (to: string, values: unknown[]) => socket.emitWithAck('send', { room: to, values }),
    async drop() {
      // The client would hold back a packet that it has decoded in this turn, and so get it twice.
      await turn();
      const closed = next(socket, 'disconnect');
      socket.io.engine.close();
      await closed;
      expect(socket.receiveBuffer).toEqual([]);
    },
    async returnTo(other: LivePod) {
      (socket.io as any).uri = urlOf(other);
      await next(socket.connect(), 'connect');
      return socket.recovered;
    },
  };
}

async function startPair(env?: Record<string, string>) {
  const db = await createDatabase();
  const [a, b] = await Promise.all([startLivePod(db, env), startLivePod(db, env)]);
  const [onA, onB] = [await connect(a), await connect(b)];
  for (const { socket } of [onA, onB])
    await until(async () => (await socket.emitWithAck('peers')).length);
  return { db, a, b, onA, onB };
}

describe('two servers', () => {
  let pair: Awaited<ReturnType<typeof startPair>>;
  beforeAll(async () => void (pair = await startPair()));

  test("a room gets every packet in order, though the listeners' backends are killed midway", async () => {
    const { db, a, b, onA } = pair;
    const members = [await connect(a, 'room'), await connect(b, 'room')];
    const outsiders = [await connect(b, 'elsewhere'), await connect(b, undefined, '/other')];
    for (const round of range(10)) {
      await onA.send('room', range(100, round * 100));
      if (round === 4) await killListeners(db);
    }
    for (const member of members) expect(await member.first(1000)).toEqual(range(1000));
    expect(outsiders.flatMap(({ seen }) => seen)).toEqual([]);
  });

  test('a write whose reply is lost is delivered once', async () => {
    const { a, b, onA } = pair;
    const member = await connect(b, 'once');
    const dropped = a.proxy.dropReply(/only once/, 'cut');
    await onA.send('once', ['only once']);
    await dropped;
    await onA.send('once', ['next']);
    expect(await member.first(2)).toEqual(['only once', 'next']);
  });

  test('acknowledgements, fetchSockets and moves reach both', async () => {
    const { a, b, onA } = pair;
    const members = [await connect(a, 'old'), await connect(b, 'old')];
    const ids = members.map(({ socket }) => socket.id);
    expect(await onA.socket.emitWithAck('ask', 'old')).toEqual(expect.arrayContaining(ids));
    expect(await onA.socket.emitWithAck('list', 'old')).toEqual(
      ids.map((id) => ({ id, room: 'old' })),
    );
    const gone = Promise.all(members.map(({ socket }) => next(socket, 'disconnect')));
    onA.socket.emit('move', { from: 'old', to: 'new' });
    await gone;
    expect(members.map(({ seen }) => seen)).toEqual([['moved'], ['moved']]);
  });

  test('binary and large packets arrive whole, and one past the limit is refused', async () => {
    const { b, onA } = pair;
    const member = await connect(b, 'files');
    const mixed = { bytes: [Buffer.from([0, 255])], text: 'a\n\0\ud83d\x1e' };
    await onA.send('files', [mixed]);
    expect(await onA.socket.emitWithAck('sendBytes', { room: 'files', bytes: 13e6 })).toBe(
      'PAYLOAD_TOO_LARGE',
    );
    await onA.socket.emitWithAck('sendBytes', { room: 'files', bytes: 5e6 });
    const [small, large] = (await member.first(2)) as any[];
    expect(small).toEqual(mixed);
    expect(Buffer.alloc(5e6, 7).equals(large.file)).toBe(true);
  });

  test('clients that have missed packets lose their connection, so that they come back', async () => {
    const { db, a, b, onA } = pair;
    const [witness, member] = [await connect(a, 'lost'), await connect(b, 'lost')];
    const reason = next(member.socket, 'disconnect');
    await expireUnread(db, b, async () => {
      await onA.send('lost', ['unread']);
      await until(
        async () =>
          (await db.query(`select from pgqueue.channel_segment where payloads like '%unread%'`))
            .length,
      );
    });
    expect(await reason).toBe('transport close');
    expect([witness.seen, member.seen]).toEqual([['unread'], []]);
  });

  test('requests get the answers of the survivors right after a server is killed', async () => {
    const doomed = await startLivePod(pair.db);
    const members = [await connect(pair.a, 'left'), await connect(pair.b, 'left')];
    await connect(doomed, 'left');
    const ask = (event: string) => pair.onA.socket.timeout(20_000).emitWithAck(event, 'left');
    await until(async () => (await ask('list')).length === 3);
    await doomed.child.kill();
    const [list, answers, peers] = await Promise.all(['list', 'ask', 'peers'].map(ask));
    const ids = members.map(({ socket }) => socket.id).sort();
    expect([list.map(({ id }) => id).sort(), answers.sort()]).toEqual([ids, ids]);
    expect(peers).toHaveLength(1);
  });

  test('a server that shuts down ends by itself', async () => {
    pair.b.child.send('close');
    expect(await pair.b.child.exited).toEqual({ code: 0, signal: null });
  });
});

describe('connection state recovery', () => {
  let pair: Awaited<ReturnType<typeof startPair>>;
  beforeAll(async () => void (pair = await startPair({ RECOVERY: 'on' })));

  test('a client that hops between servers under traffic gets each packet once, in order', async () => {
    const { db, a, b, onA, onB } = pair;
    const member = await connect(a, 'hops');
    const { id } = member.socket;
    let [sent, isHopping] = [0, true];
    const traffic = (async () => {
      for (; isHopping; sent++)
        await Promise.all([onA.send('hops', [`a${sent}`]), onB.send('hops', [`b${sent}`])]);
    })();
    try {
      for (const [hop, pod] of [b, a, a, b, b, a].entries()) {
        await member.drop();
        if (hop === 3) await killListeners(db);
        expect(await member.returnTo(pod)).toBe(true);
      }
    } finally {
      isHopping = false;
      await traffic;
    }
    const seen = (await member.first(2 * sent)) as string[];
    for (const from of 'ab') {
      expect(seen.filter((value) => value[0] === from)).toEqual(range(sent).map((n) => from + n));
    }
    expect(await onB.socket.emitWithAck('list', 'hops')).toEqual([{ id, room: 'hops' }]);
  });

  test('it gets what was sent while its middlewares ran', async () => {
    const { a, b, onA } = pair;
    const member = await connect(a, 'slow');
    await member.drop();
    await onA.send('slow', ['away']);
    member.socket.auth = { slow: true };
    const recovered = member.returnTo(b);
    await b.child.message('in middleware');
    await onA.send('slow', ['meanwhile']);
    onA.socket.emit('release');
    expect(await recovered).toBe(true);
    expect(await member.first(2)).toEqual(['away', 'meanwhile']);
  });

  test('an unknown session or a strange offset is not recovered', async () => {
    for (const change of [{ _pid: 'unknown' }, { _lastOffset: 'strange' }]) {
      const member = await connect(pair.a, 'none');
      await member.drop();
      Object.assign(member.socket, change);
      expect(await member.returnTo(pair.b)).toBe(false);
    }
  });

  test('it survives a rollout, onto a server that was not there before', async () => {
    const { db, a, onB } = pair;
    const member = await connect(a, 'rollout');
    await onB.send('rollout', ['before']);
    await member.first(1);
    a.child.send('close');
    await a.child.exited;
    await onB.send('rollout', [Buffer.from('during')]);
    await onB.send('not mine', ['private']);
    expect(await member.returnTo(await startLivePod(db, { RECOVERY: 'on' }))).toBe(true);
    await onB.send('rollout', ['after']);
    expect(await member.first(3)).toEqual(['before', Buffer.from('during'), 'after']);
  });
});
