import type { Agent } from '../trial/agent-process.js';
import { type Line, onEach, RATE, type Row, type Run } from './row.js';
import { summarise } from './waiting.js';

const KEYS = 10_000;
const CALLS_PER_SECOND = { figure: RATE, unit: 'calls/s' };

const KEYV = ['pg-keyv', 'pg-keyv-32'];
const LIMITER = ['pg-limiter', 'pg-limiter-32'];
const REDIS_STORAGE = ['redis-storage', 'redis-pipelined'];
const ADVISORY = ['pg-advisory', 'pg-advisory-32'];

function calling(rateOf: (caller: Agent, ms: number) => Promise<number>): Run {
  return async (trial) => {
    await trial.prepare();
    return { rate: await rateOf(trial.spawn('caller'), trial.scaled(1500, 300)) };
  };
}

const line = (work: string, against: string[], more?: Partial<Line>): Line => ({
  work,
  ...CALLS_PER_SECOND,
  against,
  batched: true,
  ...more,
});

const throttling = (name: string, keys: number, work: string, atLeast: number): Row => ({
  name,
  runs: onEach(
    ['ours', ...LIMITER, ...REDIS_STORAGE],
    calling((caller, ms) => caller.hitRate(keys, ms)),
  ),
  lines: [
    line(`${work}, against rate-limiter-flexible`, LIMITER, { atLeast }),
    line("The same, against the throttler's Redis storage", REDIS_STORAGE),
  ],
});

export const sharedState: Row[] = [
  {
    name: 'value-write',
    runs: onEach(
      ['ours', 'ours-keyv', ...KEYV, 'pg-keyv-unlogged', 'redis-keyv'],
      calling((caller, ms) => caller.setRate(KEYS, ms)),
    ),
    lines: [
      line('32 callers set 10,000 shared values, against `@keyv/postgres`', KEYV, { atLeast: 5 }),
      line('The same through Keyv', KEYV, { side: 'ours-keyv' }),
      line('The same, against an unlogged table, which a crash empties', ['pg-keyv-unlogged']),
      line('The same, against `@keyv/redis`', ['redis-keyv']),
    ],
  },
  {
    name: 'value-read',
    runs: onEach(
      ['ours', 'ours-keyv', ...KEYV, 'redis-keyv'],
      calling((caller, ms) => caller.getRate(KEYS, ms)),
    ),
    lines: [
      line('32 callers get 10,000 shared values, against `@keyv/postgres`', KEYV, { atLeast: 8 }),
      line('The same through Keyv', KEYV, { side: 'ours-keyv' }),
      line('The same, against `@keyv/redis`', ['redis-keyv'], { atLeast: 1 }),
    ],
  },
  throttling('throttler', KEYS, '32 callers count hits of 10,000 keys', 4),
  throttling('throttler-hot', 1, '32 callers count hits of one key', 10),
  {
    name: 'lock',
    rounds: 3,
    runs: onEach(
      ['ours', ...ADVISORY],
      calling((caller, ms) => caller.openLocks().then(() => caller.lockRate(ms))),
    ),
    lines: [
      line('32 callers lock distinct keys, against a transaction with an advisory lock', ADVISORY, {
        atLeast: 2.5,
      }),
    ],
  },
  {
    name: 'lock-pass',
    runs: onEach(['ours'], async (trial) => {
      await trial.prepare();
      const callers = [trial.spawn('caller'), trial.spawn('caller')];
      await Promise.all(callers.map((caller) => caller.openLocks()));
      const turns = await Promise.all(callers.map((one) => one.takeTurns(trial.scaled(100, 10))));
      const holds = turns.flat().sort(([a], [b]) => a - b);
      const gaps = holds.slice(1).map(([beganAt], index) => beganAt - holds[index]![1]);
      if (gaps.some((gap) => gap < 0)) throw new Error('Two callers held the lock at once.');
      return summarise(gaps);
    }),
    lines: [
      {
        work: 'A contended lock passes to a waiter in another process, median',
        figure: 'median',
        unit: 'ms',
        atMost: 5,
      },
    ],
  },
];
