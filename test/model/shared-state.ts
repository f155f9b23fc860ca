// Shared values, the throttler and locks touch no job, so they have sequences and a model of their own.
import { deepStrictEqual } from 'node:assert';
import fc from 'fast-check';
import { Locks, SharedValues } from 'nestjs-pg-queue';
import { PgThrottlerStorage } from 'nestjs-pg-queue/throttler';
import type { QueryRunner } from 'typeorm';
import { eventually, gate } from '../support/index.js';
import { HOUR, type Rig } from './rig.js';

const any = fc.constantFrom;
const KEYS = ['a', 'ab', 'b'];
const LOCKS = ['k', 'l'];
/** The throttler's rule. Times are in hours. */
const [LIMIT, TTL, BLOCK] = [2, 2, 1];

const write = fc.record({
  do: any('set', 'set', 'setIfAbsent', 'take', 'increment', 'increment', 'delete'),
  key: any(...KEYS),
  value: any<number | string>(1, -2, 'text'),
  ttl: any(undefined, 1, 2),
});
type Write = typeof write extends fc.Arbitrary<infer Drawn> ? Drawn : never;

const step = fc.oneof(
  // Writes that are sent at once. Those that join the open transaction begin one if there is none.
  {
    weight: 5,
    arbitrary: fc.record({
      do: any('write'),
      writes: fc.array(write, { maxLength: 4 }),
      joins: any(false, false, true),
    }),
  },
  {
    weight: 6,
    arbitrary: fc.record({
      do: any('lock', 'lock', 'try', 'unlock', 'unlock'),
      key: any(...LOCKS),
    }),
  },
  {
    weight: 7,
    arbitrary: fc.record({
      do: any('hit', 'hit', 'hit', 'advance', 'advance', 'commit', 'rollback', 'deleteByPrefix'),
    }),
  },
  { weight: 1, arbitrary: fc.record({ do: any('crash') }) },
);
type Step = typeof step extends fc.Arbitrary<infer Drawn> ? Drawn : never;

type Table = Map<string, { value: unknown; until: number }>;

/** The manual's rules for a write. It gives the reply. */
function apply(table: Table, { do: kind, key, value, ttl }: Write, now: number): unknown {
  const old = table.get(key);
  const live = old && old.until > now ? old : undefined;
  const until = now + (ttl ?? Infinity);
  if (kind === 'take' || kind === 'delete') {
    table.delete(key);
    return kind === 'take' ? live?.value : live !== undefined;
  }
  if (kind === 'increment') {
    if (typeof live?.value === 'string') return 'INVALID_STATE';
    const sum = Number(live?.value ?? 0) + 3;
    table.set(key, { value: sum, until: live && live.until < Infinity ? live.until : until });
    return sum;
  }
  if (kind === 'setIfAbsent' && live) return false;
  table.set(key, { value, until });
  return true;
}

/** A call of `Locks.run`, whose work lasts until `leave` opens. */
interface Call {
  leave: ReturnType<typeof gate<void>>;
  token?: bigint;
  outcome: Promise<unknown>;
}

const codeOf = (error: { code?: string }): string => error.code ?? String(error);

class SharedTrial {
  private now = 0;
  private readonly table: Table = new Map();
  /** Its `view` has only the keys that it has written. */
  private transaction?: { runner: QueryRunner; keys: Set<string>; view: Table };
  private hits: number[] = [];
  private blockedUntil?: number;
  /** For each lock, its holder and then its waiters. */
  private readonly lines = new Map(LOCKS.map((key) => [key, [] as Call[]]));
  private readonly lastTokens = new Map<string, bigint>();
  private readonly values: SharedValues;

  constructor(private readonly rig: Rig) {
    this.values = rig.app.get(SharedValues);
  }

  async run(steps: Step[]): Promise<void> {
    await this.rig.reset();
    try {
      for (const one of steps) {
        await this.perform(one);
        await this.compare();
      }
    } finally {
      await this.endTransaction('rollback');
      const calls = [...this.lines.values()].flat();
      await Promise.all(calls.map(({ leave, outcome }) => (leave.open(), outcome)));
    }
  }

  private async perform(one: Step): Promise<void> {
    switch (one.do) {
      case 'write':
        return this.write(one.writes, one.joins);
      case 'commit':
      case 'rollback':
        return this.endTransaction(one.do);
      case 'deleteByPrefix': {
        await this.endTransaction('commit');
        const deleted = ['a', 'ab'].filter((key) =>
          apply(this.table, { do: 'delete', key } as Write, this.now),
        );
        return deepStrictEqual(await this.values.deleteByPrefix('a'), deleted.length);
      }
      case 'advance':
        this.now++;
        return this.rig.advance();
      case 'hit':
        return this.hit();
      case 'crash': {
        const holders = LOCKS.flatMap((key) => this.lines.get(key)!.shift() ?? []);
        await this.rig.crash();
        for (const holder of holders) await this.leave(holder, 'LOCK_LOST');
        return;
      }
      case 'unlock': {
        const holder = this.lines.get(one.key)!.shift();
        return holder && this.leave(holder, undefined);
      }
      default:
        return this.lock(one.key, one.do === 'try');
    }
  }

  private async write(given: Write[], joins: boolean): Promise<void> {
    if (joins && !this.transaction) {
      const runner = this.rig.dataSource.createQueryRunner();
      await runner.startTransaction();
      this.transaction = { runner, keys: new Set(), view: new Map() };
    }
    const { transaction, table, values } = this;
    const manager = joins ? transaction!.runner.manager : undefined;
    const send = ({ do: kind, key, value, ttl: hours }: Write): Promise<unknown> => {
      const ttl = hours && hours * HOUR;
      if (kind === 'take' || kind === 'delete') return values[kind](key, { manager });
      if (kind === 'increment') return values.increment(key, 3, { ttl, manager }).catch(codeOf);
      return values.set(key, value, { ttl, manager, ifAbsent: kind === 'setIfAbsent' });
    };
    if (!joins) {
      // The others would wait for the transaction.
      const writes = given.filter(({ key }) => !transaction?.keys.has(key));
      const expected = writes.map((one) => apply(table, one, this.now));
      return deepStrictEqual(await Promise.all(writes.map(send)), expected);
    }
    const { keys, view } = transaction!;
    for (const one of given) {
      if (!keys.has(one.key) && table.has(one.key)) view.set(one.key, table.get(one.key)!);
      keys.add(one.key);
      deepStrictEqual(await send(one), apply(view, one, this.now));
    }
  }

  private async endTransaction(ending: 'commit' | 'rollback'): Promise<void> {
    if (!this.transaction) return;
    const { runner, keys, view } = this.transaction;
    this.transaction = undefined;
    await runner[`${ending}Transaction`]();
    await runner.release();
    if (ending === 'rollback') return;
    for (const key of keys) this.table.delete(key);
    for (const [key, entry] of view) this.table.set(key, entry);
  }

  private async hit(): Promise<void> {
    const { now } = this;
    if (this.blockedUntil !== undefined && this.blockedUntil <= now)
      [this.hits, this.blockedUntil] = [[], undefined];
    this.hits = this.hits.filter((at) => at + TTL > now);
    if (this.blockedUntil === undefined && this.hits.push(now) > LIMIT)
      this.blockedUntil = now + BLOCK;
    const storage = new PgThrottlerStorage(this.values);
    const { totalHits, isBlocked } = await storage.increment(
      'x',
      TTL * HOUR,
      LIMIT,
      BLOCK * HOUR,
      'default',
    );
    deepStrictEqual([totalHits, isBlocked], [this.hits.length, this.blockedUntil !== undefined]);
  }

  private async lock(key: string, onlyTries: boolean): Promise<void> {
    const line = this.lines.get(key)!;
    const work = ({ token }: { token: bigint }): Promise<void> => (
      (call.token = token),
      call.leave
    );
    const running = this.rig.app.get(Locks).run(key, work, { wait: onlyTries ? 0 : '1d' });
    const call: Call = { leave: gate<void>(), outcome: running.catch(codeOf) };
    if (onlyTries && line.length > 0) await this.leave(call, 'LOCK_BUSY');
    else line.push(call);
  }

  private async leave(call: Call, expected: unknown): Promise<void> {
    call.leave.open();
    deepStrictEqual(await call.outcome, expected);
  }

  private async compare(): Promise<void> {
    const live = KEYS.map((key) => this.table.get(key)).map((entry) =>
      entry && entry.until > this.now ? entry.value : undefined,
    );
    deepStrictEqual(await this.values.getMany(KEYS), live);

    const lines = [...this.lines].filter(([, line]) => line.length > 0);
    const expected = lines.map(([key, line]) => [key, line.map((_, place) => place === 0), true]);
    await eventually(
      async () => {
        const listed = await this.rig.admin.locks();
        const actual = listed.map(({ key, holder, waiting }) => {
          const line = this.lines.get(key)!;
          const agrees = holder.token === String(line[0]?.token) && waiting === line.length - 1;
          return [key, line.map(({ token }) => token !== undefined), agrees];
        });
        deepStrictEqual(actual, expected);
      },
      { interval: 2 },
    );
    for (const [key, [holder]] of lines) {
      deepStrictEqual(holder!.token! >= (this.lastTokens.get(key) ?? 0n), true);
      this.lastTokens.set(key, holder!.token!);
    }
    deepStrictEqual(await this.rig.check(), []);
  }
}

/** Runs drawn sequences, and throws with the shortest that fails. */
export function searchSharedState(rig: Rig, seed: number, numRuns: number): Promise<void> {
  const steps = fc.array(step, { maxLength: 60, size: 'max' });
  const property = fc.asyncProperty(steps, (drawn) => new SharedTrial(rig).run(drawn));
  return fc.assert(property, { seed, numRuns });
}
