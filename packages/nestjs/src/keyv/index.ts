import { hash } from 'node:crypto';
import { EventEmitter } from 'node:events';
import {
  fitsIn,
  hasCode,
  invalidOption,
  isStorable,
  MAX_DURATION_MS,
  PgQueueError,
} from '@pg-queue/common';
import { MAX_VALUE_KEY_BYTES, type SharedValues } from '@pg-queue/queue';

/** Begins the hash that stands for a key which cannot be stored. The key is then kept in the value. */
const HASHED = '#';

/**
 * A store for Keyv 5, and so for Nest's `CacheModule`. Its entries are shared values under `cache:`,
 * and it never joins a transaction.
 */
export class PgKeyvStore extends EventEmitter {
  /** Keyv offers its `iterator` only for the dialects that it knows. */
  readonly opts = { dialect: 'postgres' };
  private ownNamespace?: string;
  private readonly values: SharedValues;

  constructor(values: SharedValues) {
    super();
    if (typeof values?.apartFromTransactions !== 'function')
      throw invalidOption('The argument of PgKeyvStore', 'the injected SharedValues', values);
    this.values = values.apartFromTransactions();
  }

  /** Keyv sets it. */
  get namespace(): string | undefined {
    return this.ownNamespace;
  }

  set namespace(namespace: string | undefined) {
    // Each Keyv listens to its store first. A store cannot tell which of two is calling it.
    if (this.listenerCount('error') > 1 && namespace !== this.ownNamespace) {
      throw new PgQueueError(
        'INVALID_OPTION',
        `This PgKeyvStore already serves a Keyv with the namespace "${this.ownNamespace}". ` +
          'Make a new PgKeyvStore for each Keyv.',
      );
    }
    this.ownNamespace = namespace;
  }

  /** What was set, until it expires. */
  async get<Value>(key: string): Promise<Value | undefined> {
    const name = this.nameOf(key);
    const stored = await this.values.get<Value>(name);
    return stored !== undefined && this.isHashed(name) ? (stored as [string, Value])[1] : stored;
  }

  /** In the order of the keys, which share a statement. */
  getMany<Value>(keys: string[]): Promise<(Value | undefined)[]> {
    return Promise.all(keys.map((key) => this.get<Value>(key)));
  }

  /** `ttl` is in milliseconds. With none, or 0, the entry stays. */
  async set(key: string, value: unknown, ttl?: number): Promise<boolean> {
    if (ttl !== undefined && ttl < 0) return this.delete(key).then(() => true);
    const name = this.nameOf(key);
    const options = { ttl: ttl && ttl <= MAX_DURATION_MS ? Math.ceil(ttl) : undefined };
    try {
      return await this.values.set(name, this.isHashed(name) ? [key, value] : value, options);
    } catch (error) {
      // Keyv swallows the error by default, and would go on serving the value that this one outdates.
      if (hasCode(error, 'PAYLOAD_TOO_LARGE')) await this.values.delete(name);
      throw error;
    }
  }

  /** Whether the key has a value. */
  async has(key: string): Promise<boolean> {
    return (await this.get(key)) !== undefined;
  }

  /** Resolves to whether the key had a value. */
  delete(key: string): Promise<boolean> {
    return this.values.delete(this.nameOf(key));
  }

  /** Resolves to whether any of the keys had a value. */
  async deleteMany(keys: string[]): Promise<boolean> {
    return (await Promise.all(keys.map((key) => this.delete(key)))).includes(true);
  }

  /** Deletes only the entries of this namespace. */
  async clear(): Promise<void> {
    await this.values.deleteByPrefix(this.prefix);
  }

  /** The keys and values of this namespace. */
  async *iterator<Value>(): AsyncGenerator<[string, Awaited<Value>], void> {
    for await (const names of this.values.keys(this.prefix)) {
      const page = await this.values.getMany<Awaited<Value>>(names);
      for (const [index, name] of names.entries()) {
        const stored = page[index];
        if (stored === undefined) continue;
        yield this.isHashed(name)
          ? (stored as [string, Awaited<Value>])
          : [name.slice(this.prefix.length), stored];
      }
    }
  }

  /** No namespace's prefix begins another's. */
  private get prefix(): string {
    return `cache:${encodeURIComponent(this.namespace ?? '')}:`;
  }

  /** A cache's key may be any text, such as a long URL. */
  private nameOf(key: string): string {
    const name = this.prefix + key;
    const fits = fitsIn(name, MAX_VALUE_KEY_BYTES) && isStorable(key) && !key.startsWith(HASHED);
    return fits ? name : this.prefix + HASHED + hash('sha256', JSON.stringify(key), 'base64url');
  }

  private isHashed(name: string): boolean {
    return name[name.indexOf(':', 'cache:'.length) + 1] === HASHED;
  }
}
