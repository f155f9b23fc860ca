import { hash } from 'node:crypto';
import { Batcher, messageOf, performance, RetryLog, withDeadline } from '@pg-queue/common';
import type { Core } from '../../run/feature.js';
import { countHits, type Tally } from './calls.js';

/** Whole numbers, none below 0. */
export interface HitRule {
  limit: number;
  ttlMs: number;
  blockMs: number;
}

/** What `@nestjs/throttler` asks of its storage. Times are in seconds. */
export interface HitRecord {
  totalHits: number;
  timeToExpire: number;
  isBlocked: boolean;
  timeToBlockExpire: number;
}

interface Hit extends HitRule {
  key: number;
  resolve(record: HitRecord): void;
}

/** A key's count as this process last knew it, with times of `performance.now()`. */
interface OwnCount {
  total: number;
  resetsAt: number;
  blockedUntil: number;
}

const BATCH_HITS = 500;
const MOST_WAITING_HITS = 50_000;
const MOST_OWN_COUNTS = 50_000;
/** How long a request waits for a database that may be away. */
const PATIENCE_MS = 3000;
const PROBE_MS = 1000;

/**
 * Counts hits in the database, one statement at a time, so a flood takes one connection of the pool.
 * What the database cannot count, because it is away, behind or full, this process counts by itself.
 * So requests neither fail nor go unlimited.
 */
export class HitCounter {
  private readonly batcher = new Batcher<Hit>({
    send: (hits) => this.send(hits),
    weigh: () => 1,
    maxWeight: BATCH_HITS,
  });
  private readonly failures: RetryLog;
  /** Once the recent counts are many they become the older ones, which bounds the memory. */
  private recentCounts = new Map<number, OwnCount>();
  private olderCounts = new Map<number, OwnCount>();
  /** Set while the database is away: when to ask whether it is back. */
  private probeAt?: number;

  constructor(private readonly core: Pick<Core, 'database' | 'logger'>) {
    const work = "Sharing the throttler's counts, without which each process limits by itself,";
    this.failures = new RetryLog(work, core.logger);
  }

  count(name: string, rule: HitRule): Promise<HitRecord> {
    // Keys of any length and text fit, and no client's address is stored.
    const key = parseInt(hash('sha256', name).slice(0, 13), 16);
    return new Promise((resolve) => {
      const hit = { key, limit: rule.limit, ttlMs: rule.ttlMs, blockMs: rule.blockMs, resolve };
      if (this.batcher.backlog < MOST_WAITING_HITS) this.batcher.add(hit);
      else this.countHere([hit], 'Too many hits are waiting for the database.');
    });
  }

  private async send(hits: Hit[]): Promise<void> {
    while (hits.length > 0 && this.probeAt === undefined) {
      const { sets, rest } = toSets(hits);
      await this.sendSets(sets);
      hits = rest;
    }
    if (performance.now() > (this.probeAt ?? Infinity)) this.probeAfter(this.call([]));
    this.countHere(hits);
  }

  private async sendSets(sets: Hit[][]): Promise<void> {
    const reply = this.call(sets);
    try {
      const tallies = await withDeadline(
        reply,
        PATIENCE_MS,
        () => new Error('Postgres is slow to answer.'),
      );
      sets.forEach((set, index) => {
        const tally = tallies[index];
        if (tally) this.answer(set, tally);
        else this.countHere(set, 'The table has as many keys as it may.');
      });
    } catch (error) {
      this.probeAfter(reply);
      this.countHere(sets.flat(), messageOf(error));
    }
  }

  private call(sets: Hit[][]): Promise<(Tally | null)[]> {
    const column = (name: keyof HitRule | 'key'): number[] => sets.map((set) => set[0]![name]);
    return this.core.database.call(countHits, {
      keys: column('key'),
      hits: sets.map((set) => set.length),
      limits: column('limit'),
      ttlMs: column('ttlMs'),
      blockMs: column('blockMs'),
    });
  }

  /** Sends nothing more until this statement has ended, and goes back to the database if it succeeds. */
  private probeAfter(reply: Promise<unknown>): void {
    this.probeAt = Infinity;
    reply.then(
      () => {
        this.probeAt = undefined;
        this.failures.succeeded();
      },
      () => (this.probeAt = performance.now() + PROBE_MS),
    );
  }

  private answer(set: Hit[], [before, counted, passed, resetMs, blockMs]: Tally): void {
    const now = performance.now();
    const own = this.ownCountOf(set[0]!.key);
    own.total = before + counted;
    own.resetsAt = now + resetMs;
    own.blockedUntil = blockMs > 0 ? now + blockMs : 0;
    set.forEach((hit, index) => {
      const isBlocked = index >= passed;
      // With no block, a refused hit is not stored, yet its own record includes it.
      const total = before + Math.min(index + 1, counted) + Number(isBlocked && hit.blockMs === 0);
      hit.resolve(toRecord(total, resetMs, isBlocked ? blockMs : undefined));
    });
  }

  /** Goes on from the last count that the database gave, in windows of one ttl. */
  private countHere(hits: Hit[], reason?: string): void {
    if (reason) this.failures.failed(reason);
    const now = performance.now();
    for (const hit of hits) {
      const own = this.ownCountOf(hit.key);
      if ((own.blockedUntil || own.resetsAt) <= now)
        Object.assign(own, { total: 0, resetsAt: now + hit.ttlMs, blockedUntil: 0 });
      if (!own.blockedUntil && ++own.total > hit.limit)
        own.blockedUntil = hit.blockMs > 0 ? now + hit.blockMs : own.resetsAt;
      const blockMs = own.blockedUntil ? own.blockedUntil - now : undefined;
      hit.resolve(toRecord(own.total, Math.max(0, own.resetsAt - now), blockMs));
    }
  }

  private ownCountOf(key: number): OwnCount {
    let own = this.recentCounts.get(key);
    if (own) return own;
    own = this.olderCounts.get(key) ?? { total: 0, resetsAt: 0, blockedUntil: 0 };
    if (this.recentCounts.size >= MOST_OWN_COUNTS)
      [this.olderCounts, this.recentCounts] = [this.recentCounts, new Map<number, OwnCount>()];
    this.recentCounts.set(key, own);
    return own;
  }
}

/** Gathers each key's hits, as far as they have one rule. A statement takes one such set for a key. */
function toSets(hits: Hit[]): { sets: Hit[][]; rest: Hit[] } {
  const sets = new Map<number, Hit[]>();
  const ended = new Set<number>();
  const rest: Hit[] = [];
  for (const hit of hits) {
    const set = sets.get(hit.key);
    const { limit, ttlMs, blockMs } = set?.[0] ?? hit;
    if (limit !== hit.limit || ttlMs !== hit.ttlMs || blockMs !== hit.blockMs) ended.add(hit.key);
    if (ended.has(hit.key)) rest.push(hit);
    else if (set) set.push(hit);
    else sets.set(hit.key, [hit]);
  }
  return { sets: [...sets.values()], rest };
}

function toRecord(totalHits: number, resetMs: number, blockMs: number | undefined): HitRecord {
  return {
    totalHits,
    timeToExpire: Math.ceil(resetMs / 1000),
    isBlocked: blockMs !== undefined,
    timeToBlockExpire: Math.ceil((blockMs ?? 0) / 1000),
  };
}
