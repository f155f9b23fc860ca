import {
  decodeRichJson,
  type Duration,
  duration,
  encodeRichJson,
  type Executor,
  flag,
  integer,
  lastOptions,
  list,
  parseOptions,
  PgQueueError,
  refuseExtra,
  text,
  unchecked,
} from '@pg-queue/common';
import { isEncodedJson } from '../../model/codec.js';
import type { Core, Feature } from '../../run/feature.js';
import { HitCounter } from './hit-counter.js';
import { ValueTable, type Write } from './value-table.js';

/** Names the transaction that a call of `SharedValues` joins. */
export interface ValueOptions {
  /** The data layer's transaction, as for `enqueue`. */
  manager?: object;
}

/** The options of `SharedValues.increment`. */
export interface IncrementOptions extends ValueOptions {
  /** How long the value is kept. Without one it stays until it is deleted. */
  ttl?: Duration;
}

/** The options of `SharedValues.set`. */
export interface SetValueOptions extends IncrementOptions {
  /** Writes only if the key is missing or has expired. */
  ifAbsent?: boolean;
}

export const MAX_VALUE_KEY_BYTES = 1024;
const MAX_KEYS = 10_000;

const KEY = text(MAX_VALUE_KEY_BYTES, 'INVALID_NAME');
const AMOUNT = integer(-Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
const JOIN_RULES = { manager: unchecked };
const INCREMENT_RULES = { ...JOIN_RULES, ttl: duration(1) };
const SET_RULES = { ...INCREMENT_RULES, ifAbsent: flag };

/** Values that all processes share, and that may expire. A read sees every write that has resolved. */
export class SharedValues {
  /** @internal Inject it instead of making one. */
  constructor(
    private readonly core: Core,
    private readonly table: ValueTable,
    /** @internal For `PgThrottlerStorage`. */
    readonly hits: HitCounter,
    private readonly joinsTransactions = true,
  ) {}

  /** The value, or `undefined` if the key is missing or has expired. */
  async get<Value = unknown>(
    key: string,
    ...rest: [options?: ValueOptions]
  ): Promise<Value | undefined> {
    const [stored] = await this.table.read([this.keyOf(key, 'get')], this.viaOf(rest, 'get'));
    return this.decode(stored!) as Value | undefined;
  }

  /** The values of up to 10,000 keys, in their order. */
  async getMany<Value = unknown>(
    keys: readonly string[],
    ...rest: [options?: ValueOptions]
  ): Promise<(Value | undefined)[]> {
    const keyOf = (key: unknown): string => this.keyOf(key, 'getMany');
    const checked = list('keys', keyOf, MAX_KEYS)(keys, 'The keys of getMany');
    const lines = await this.table.read(checked, this.viaOf(rest, 'getMany'));
    return lines.map((stored) => this.decode(stored) as Value | undefined);
  }

  /** Replaces the value and its `ttl`. Resolves to whether it wrote, which only `ifAbsent` can prevent. */
  async set(
    key: string,
    value: unknown,
    options?: SetValueOptions,
    ...extra: []
  ): Promise<boolean> {
    refuseExtra(extra, 'set', 'a key, a value and options');
    const { ttl, ifAbsent, manager } = parseOptions(options, SET_RULES, 'set');
    const write: Write = {
      kind: ifAbsent ? 'setIfAbsent' : 'set',
      key: this.keyOf(key, 'set'),
      stored: this.encode(value),
      ttlMs: ttl,
    };
    return (await this.table.write(write, this.transactionOf(manager))) !== '';
  }

  /** Gets the value and deletes it. Of several callers, only one gets it. */
  async take<Value = unknown>(
    key: string,
    ...rest: [options?: ValueOptions]
  ): Promise<Value | undefined> {
    const write: Write = { kind: 'take', key: this.keyOf(key, 'take') };
    const reply = await this.table.write(write, this.viaOf(rest, 'take'));
    return this.decode(reply.slice(1)) as Value | undefined;
  }

  /** Adds a whole number, to 0 if the key is missing, and resolves to the sum. A running `ttl` is kept. */
  async increment(key: string, by = 1, options?: IncrementOptions, ...extra: []): Promise<number> {
    refuseExtra(extra, 'increment', 'a key, an amount and options');
    const { ttl, manager } = parseOptions(options, INCREMENT_RULES, 'increment');
    const write: Write = {
      kind: 'increment',
      key: this.keyOf(key, 'increment'),
      number: AMOUNT(by, 'The amount of increment'),
      ttlMs: ttl,
    };
    const via = this.transactionOf(manager);
    for (;;) {
      const reply = await this.table.write(write, via);
      const stored = reply.slice(1);
      if (reply.startsWith('=')) return Number(stored);
      // SQL cannot add to a number that `set` has stored through the codec.
      const value = this.decode(stored);
      const sum = Number.isSafeInteger(value) ? (value as number) + by : NaN;
      if (!Number.isSafeInteger(sum)) {
        const message =
          'increment found a value that is no whole number, or whose sum is not a safe integer.';
        throw new PgQueueError('INVALID_STATE', message);
      }
      if (await this.table.write({ ...write, kind: 'swap', stored, number: sum }, via)) return sum;
    }
  }

  /** Resolves to whether there was a value. */
  async delete(key: string, ...rest: [options?: ValueOptions]): Promise<boolean> {
    const write: Write = { kind: 'delete', key: this.keyOf(key, 'delete') };
    return (await this.table.write(write, this.viaOf(rest, 'delete'))) !== '';
  }

  /** Deletes the values whose keys begin with this text, a thousand at a time, and resolves to their number. */
  async deleteByPrefix(prefix: string, ...rest: [options?: ValueOptions]): Promise<number> {
    const via = this.viaOf(rest, 'deleteByPrefix');
    let deleted = 0;
    for await (const keys of this.table.keys(this.keyOf(prefix, 'deleteByPrefix'), via)) {
      const writes = keys.map((key): Write => ({ kind: 'delete', key }));
      deleted += (await this.table.writeEach(writes, via)).filter(Boolean).length;
    }
    return deleted;
  }

  /** @internal The keys with a prefix, a page at a time. Some may have expired. */
  keys(prefix: string): AsyncGenerator<string[]> {
    return this.table.keys(prefix);
  }

  /** @internal The same values, through calls that never join a transaction. */
  apartFromTransactions(): SharedValues {
    return new SharedValues(this.core, this.table, this.hits, false);
  }

  private keyOf(key: unknown, call: string): string {
    const name = `The key of ${call}`;
    this.core.database.charset.check(key, name, 'INVALID_NAME');
    return KEY(key, name);
  }

  private viaOf(rest: [ValueOptions?], call: string): Executor | undefined {
    const options = lastOptions(rest, call, 'its key and options');
    return this.transactionOf(parseOptions(options, JOIN_RULES, call).manager);
  }

  private transactionOf(manager: unknown): Executor | undefined {
    if (!this.joinsTransactions) return undefined;
    return this.core.enqueuer.transactionFor({ manager }, 'SharedValues');
  }

  /** The codec is applied here, so that a value which it refuses never reaches a shared statement. */
  private encode(value: unknown): string {
    const { database, settings } = this.core;
    if (value === undefined) {
      const message =
        'A shared value cannot be undefined, which means a missing key. Use null, or delete.';
      throw new PgQueueError('INVALID_PAYLOAD', message);
    }
    const limits = { subject: 'The shared value', maxBytes: settings.maxPayloadBytes };
    const json = encodeRichJson(value, limits);
    return database.charset.escape(
      database.values.hasCodec ? database.values.encodeJson(json) : json,
    );
  }

  private decode(stored: string): unknown {
    if (stored === '') return undefined;
    const { values } = this.core.database;
    return decodeRichJson(
      isEncodedJson(stored) ? values.decodeJson(stored, 'The shared value') : stored,
    );
  }
}

/** Shared values, and the counts of `@nestjs/throttler`. */
export class ValuesFeature implements Feature {
  static readonly provides = [SharedValues];
  readonly services: object[];
  private readonly table: ValueTable;

  constructor(core: Core) {
    this.table = new ValueTable(core.database, core.connection);
    this.services = [new SharedValues(core, this.table, new HitCounter(core))];
  }

  /** Writes that nobody awaits are made before the pool closes. */
  close(): Promise<void> {
    return this.table.idle();
  }
}
