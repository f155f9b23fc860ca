import { Injectable } from '@nestjs/common';
import { type HealthIndicatorResult, HealthIndicatorService } from '@nestjs/terminus';
import { QueueEngine } from '../../../queue/src/index.js';
import { Reachability } from './reachability.js';
import { type Verdict, verdictOf } from './verdict.js';

/**
 * Terminus indicators for the queue. Trouble that should not take a pod out of service is
 * `degraded` on Terminus 12, and `up` with a `message` on 11.
 */
@Injectable()
export class PgQueueHealthIndicator {
  private readonly reachability: Reachability;

  constructor(
    private readonly engine: QueueEngine,
    private readonly indicators: HealthIndicatorService,
  ) {
    const { listener } = engine.settings as { listener?: unknown };
    this.reachability = new Reachability(engine, listener === false);
  }

  /** Down when this process's own loops are stuck; never because the database is away. */
  liveness<Key extends string>(key: Key): Promise<HealthIndicatorResult<Key>> {
    const stuck = this.engine.stuckLoops.map((name) => `${name} is stuck.`);
    return Promise.resolve(this.result(key, verdictOf(stuck, [])));
  }

  /** Down when the database cannot be reached or the process is draining; not for a busy pool. */
  async readiness<Key extends string>(key: Key): Promise<HealthIndicatorResult<Key>> {
    if (!this.engine.workers.isDraining) return this.result(key, await this.reachability.check());
    return this.result(key, verdictOf(['The process is draining.'], []));
  }

  private result<Key extends string>(key: Key, verdict: Verdict): HealthIndicatorResult<Key> {
    const { status, details } = verdict;
    const session = this.indicators.check(key);
    // Terminus 11 has no `degraded`.
    if (status === 'degraded' && status in session) return session.degraded(details);
    return status === 'down' ? session.down(details) : session.up(details);
  }
}
