import { type Executor, type Logger, Loop, performance } from '@pg-queue/common';

const SHORTEST_WAIT_MS = 1;
const BUSY_WAIT_MS = 16;
const LONGEST_WAIT_MS = 50;

// Visible first: a claim must see the rows, and pg_xact_status refuses an id that a failover has lost.
const ENDED = `
  select json_agg(json_build_array(id::text, pg_xact_status(id) = 'committed'))
  from unnest($1::xid8[]) id
  where pg_visible_in_snapshot(id, pg_current_snapshot())`;

/**
 * Learns of commits by asking Postgres, as most data layers have no event for one, and a transaction
 * that notifies holds a server-wide lock through its commit. One statement asks about all open
 * transactions: at once for a young one, and less often as they age.
 */
export class CommitWatcher {
  private readonly open = new Map<string, (() => void)[]>();
  private readonly loop: Loop;
  private lastAddedAt = 0;
  /** Whether the next round is too far off for a new transaction. */
  private isSlow = true;

  constructor(
    private readonly pool: Executor,
    logger: Logger,
  ) {
    this.loop = new Loop({ name: 'Watching for commits', logger, run: () => this.round() });
    this.loop.start();
  }

  /** Runs `action` once the transaction with this id has committed. */
  afterCommit(id: string, action: () => void): void {
    const actions = this.open.get(id) ?? [];
    this.open.set(id, actions);
    actions.push(action);
    this.lastAddedAt = performance.now();
    if (!this.isSlow) return;
    this.isSlow = false;
    // By then a COMMIT that follows the call at once is on its way, ahead of our question.
    setImmediate(() => this.loop.trigger());
  }

  /** Asks once more, for a process that commits and then closes. */
  async close(): Promise<void> {
    await this.loop.stop();
    await this.ask().catch(() => undefined);
  }

  private async round(): Promise<number> {
    this.isSlow = false;
    const ended = await this.ask();
    const byAge = Math.min((performance.now() - this.lastAddedAt) / 8, LONGEST_WAIT_MS);
    // In a stream of commits, workers are awake anyway.
    const byRate = Math.min(Math.max(2 * (ended - 1), SHORTEST_WAIT_MS), BUSY_WAIT_MS);
    this.isSlow = this.open.size === 0 || byAge > byRate;
    return this.open.size === 0 ? Infinity : Math.max(byAge, byRate);
  }

  /** Gives the number of transactions that have ended. */
  private async ask(): Promise<number> {
    if (this.open.size === 0) return 0;
    const reply = await this.pool.query(ENDED, [`{${[...this.open.keys()].join()}}`]);
    const ended = JSON.parse(reply ?? '[]') as [id: string, hasCommitted: boolean][];
    for (const [id, hasCommitted] of ended) {
      const actions = this.open.get(id) ?? [];
      this.open.delete(id);
      if (hasCommitted) for (const action of actions) action();
    }
    return ended.length;
  }
}
