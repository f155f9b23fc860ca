import { LRUCache } from 'lru-cache';

const SHORTEST_MS = 1500;
const LONGEST_MS = 15_000;
/** An answer is kept for this many times as long as it took, so a costly one is asked for rarely. */
const KEEP_FACTOR = 100;

/** Shares each read, under way or recent, among all viewers, so that their number adds no load. */
export class ReadCache {
  private readonly underWay = new Map<string, Promise<string>>();
  private readonly recent = new LRUCache<string, string>({
    max: 200,
    maxSize: 8_000_000,
    sizeCalculation: (json, key) => json.length + key.length,
    ttl: SHORTEST_MS,
  });

  /** The JSON of what `read` gives. */
  async get(key: string, read: () => Promise<unknown>): Promise<string> {
    const known = this.recent.get(key) ?? this.underWay.get(key);
    if (known !== undefined) return known;

    const startedAt = performance.now();
    const reading = read().then((value) => JSON.stringify(value));
    this.underWay.set(key, reading);
    // A read that began before a `clear` may be out of date, so it is not kept.
    const isCurrent = (): boolean => this.underWay.get(key) === reading;
    try {
      const json = await reading;
      const keepMs = Math.round((performance.now() - startedAt) * KEEP_FACTOR);
      const ttl = Math.min(Math.max(keepMs, SHORTEST_MS), LONGEST_MS);
      if (isCurrent()) this.recent.set(key, json, { ttl });
      return json;
    } finally {
      if (isCurrent()) this.underWay.delete(key);
    }
  }

  clear(): void {
    this.underWay.clear();
    this.recent.clear();
  }
}
