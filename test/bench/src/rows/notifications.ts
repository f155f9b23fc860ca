import { onEach, RATE, type Row } from './row.js';

const MESSAGES_PER_SECOND = { figure: RATE, unit: 'messages/s' };

export const notifications: Row[] = [
  {
    name: 'notify-receive',
    // A round lasts a tenth of a second, so it takes more of them.
    rounds: 3,
    runs: onEach(['ours', 'pg', 'pg-listen'], async (trial) => {
      const count = trial.scaled(200_000);
      await trial.prepare();
      const receiver = trial.spawn('receiver');
      await receiver.subscribe(100, count);
      // One commit releases them all, so the sender's speed plays no part.
      await trial.number(
        `SELECT count(pg_notify('c' || n % 100, n::text)) FROM generate_series(1, ${count}) n`,
      );
      return { rate: await receiver.receiveRate() };
    }),
    lines: [
      {
        work: 'Receive 200,000 notifications over 100 channels',
        ...MESSAGES_PER_SECOND,
        against: ['pg'],
        atLeast: 0.9,
      },
      { work: 'The same, against pg-listen', ...MESSAGES_PER_SECOND, against: ['pg-listen'] },
    ],
  },
  {
    name: 'notify-send',
    runs: onEach(['ours', 'pg-listen'], async (trial) => {
      await trial.prepare();
      return { rate: await trial.spawn('sender').notifyRate(32, trial.scaled(1500, 300)) };
    }),
    lines: [
      {
        work: '32 callers awaiting `notify`',
        ...MESSAGES_PER_SECOND,
        against: ['pg-listen'],
        atLeast: 3,
        batched: true,
      },
    ],
  },
];
