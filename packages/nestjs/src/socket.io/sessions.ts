import { LRUCache } from 'lru-cache/raw';
import type { SessionChange } from './entries.js';

const MOST_SESSIONS = 1_000_000;

type Saved = NonNullable<SessionChange['session']>;

/** The sockets that have left any server and may come back. */
export class Sessions {
  private readonly saved: LRUCache<string, Saved>;

  constructor(private readonly keepMs: number) {
    this.saved = new LRUCache({
      maxSize: MOST_SESSIONS,
      sizeCalculation: () => 1,
      ttl: Math.max(1, Math.ceil(keepMs)),
    });
  }

  /** `ageMs` is how long ago the change was made. */
  apply({ nsp, pid, session }: SessionChange, ageMs: number): void {
    const ttl = Math.ceil(this.keepMs - ageMs);
    if (session && ttl > 0) this.saved.set(pid + nsp, session, { ttl });
    else this.saved.delete(pid + nsp);
  }

  get(nsp: string, pid: string): Saved | undefined {
    const session = this.saved.get(pid + nsp);
    return session?.pid === pid ? session : undefined;
  }

  trim(): void {
    this.saved.purgeStale();
  }
}
