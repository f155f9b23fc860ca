import { onEach, RATE, type Row, type Run } from './row.js';

const MESSAGES_PER_SECOND = { figure: RATE, unit: 'messages/s' };

function overKeys(keys: number): Run {
  return async (trial) => {
    const count = trial.scaled(200_000);
    await trial.prepare();
    const receiver = trial.spawn('receiver');
    await receiver.subscribeToKeys(keys, count);
    const startedAt = await trial.spawn('sender').notifyKeys(keys, count);
    return { rate: (count / ((await receiver.lastArrival()) - startedAt)) * 1000 };
  };
}

export const channels: Row[] = [
  {
    name: 'socket-io',
    runs: onEach(['ours', 'pg-adapter', 'redis-adapter'], async (trial) => {
      const count = trial.scaled(trial.side === 'pg-adapter' ? 10_000 : 50_000);
      await trial.prepare();
      const [sender, client] = [trial.spawn('sender'), trial.spawn('client')];
      const [port] = await Promise.all([
        trial.spawn('server').serveSockets(),
        sender.serveSockets(),
      ]);
      await client.connectSocket(port, count);
      const startedAt = await sender.broadcast(count);
      return { rate: (count / ((await client.lastArrival()) - startedAt)) * 1000 };
    }),
    lines: [
      {
        work: "Broadcasts from one socket.io process to another's client, against `@socket.io/postgres-adapter`",
        ...MESSAGES_PER_SECOND,
        against: ['pg-adapter'],
        atLeast: 3,
        batched: true,
      },
      {
        work: 'The same, against `@socket.io/redis-adapter`',
        ...MESSAGES_PER_SECOND,
        against: ['redis-adapter'],
        atLeast: 1,
        batched: true,
      },
    ],
  },
  {
    name: 'stored-write',
    runs: onEach(['ours', 'pg'], async (trial) => {
      await trial.prepare();
      return { rate: await trial.spawn('writer').appendRate(32, trial.scaled(1500, 300)) };
    }),
    lines: [
      {
        work: '32 callers writing to a stored channel, against an insert with `pg_notify` for each',
        ...MESSAGES_PER_SECOND,
        against: ['pg'],
        atLeast: 20,
        batched: true,
      },
    ],
  },
  {
    name: 'stored-replay',
    runs: onEach(['ours', 'pg'], async (trial) => {
      const count = trial.scaled(1_000_000);
      await trial.prepare();
      await trial.spawn('writer').fillLog(count);
      return trial.spawn('reader').replay(count);
    }),
    lines: [
      {
        work: 'Replay a million stored messages, against one `select` of them',
        ...MESSAGES_PER_SECOND,
        against: ['pg'],
        atLeast: 0.5,
      },
      { work: "The reader's peak memory", figure: 'megabytes', unit: 'MB', atMost: 300 },
    ],
  },
  {
    name: 'channel-keys',
    runs: { ours: overKeys(100_000), 'ours-10-keys': overKeys(10) },
    lines: [
      {
        work: '32 callers notifying 100,000 subscribed keys in turn, against ten keys',
        ...MESSAGES_PER_SECOND,
        against: ['ours-10-keys'],
        atLeast: 0.9,
      },
    ],
  },
];
