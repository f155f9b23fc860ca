import { LRUCache } from 'lru-cache/raw';

const SHORTEST_MS = 1500;
const LONGEST_MS = 15_000;
/** An answer is fresh for this many times as long as it took, so a costly one is asked for rarely. */
const FRESH_FACTOR = 100;
/** If the next answer takes longer than this, one that is up to `STAND_IN_MS` old stands in. */
const PATIENCE_MS = 150;
const STAND_IN_MS = 30_000;
/** No answer stands in for a read that has taken this long, or a database that hangs would look live. */
const OVERDUE_MS = 1500;

interface Answer {
  json: string;
  freshUntil: number;
}

/** Shares each read, under way or recent, among all viewers, so that their number adds no load. */
export class ReadCache {
  private readonly underWay = new Map<string, { reading: Promise<string>; startedAt: number }>();
  private readonly recent = new LRUCache<string, Answer>({
    max: 200,
    maxSize: 8_000_000,
    sizeCalculation: ({ json }, key) => json.length + key.length,
    ttl: STAND_IN_MS,
  });

  /** The JSON of what `read` gives. */
  async get(key: string, read: () => Promise<unknown>): Promise<string> {
    const last = this.recent.get(key);
    if (last && performance.now() < last.freshUntil) return last.json;
    const earlier = this.underWay.get(key);
    const reading = earlier?.reading ?? this.load(key, read);
    if (!last || (earlier && performance.now() - earlier.startedAt > OVERDUE_MS)) return reading;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(resolve, PATIENCE_MS, last.json);
      void reading.then(resolve, reject).then(() => clearTimeout(timer));
    });
  }

  expire(key: string): void {
    this.recent.delete(key);
  }

  clear(): void {
    this.underWay.clear();
    this.recent.clear();
  }

  private async load(key: string, read: () => Promise<unknown>): Promise<string> {
    const startedAt = performance.now();
    const reading = read().then((value) => JSON.stringify(value));
    this.underWay.set(key, { reading, startedAt });
    // A read that began before a `clear` may be out of date, so it is not kept.
    const isCurrent = (): boolean => this.underWay.get(key)?.reading === reading;
    try {
      const json = await reading;
      const now = performance.now();
      const freshMs = Math.min(Math.max((now - startedAt) * FRESH_FACTOR, SHORTEST_MS), LONGEST_MS);
      if (isCurrent()) this.recent.set(key, { json, freshUntil: now + freshMs });
      return json;
    } catch (error) {
      if (isCurrent()) this.expire(key);
      throw error;
    } finally {
      if (isCurrent()) this.underWay.delete(key);
    }
  }
}
