import { type DynamicModule, Injectable, Module } from '@nestjs/common';
import {
  type HealthIndicatorResult,
  HealthIndicatorService,
  TerminusModule,
} from '@nestjs/terminus';
import { LRUCache } from 'lru-cache/raw';
import { getPgQueueToken, hasCode } from '@pg-queue/common';
import {
  type DatabaseFacts,
  DatabaseHealth,
  type DatabaseThresholds,
  QueueAdmin,
  QueueEngine,
  type QueueStats,
} from '@pg-queue/queue';
import { Probe } from './probe.js';
import { isDelay, Reachability } from './reachability.js';
import {
  explain,
  type QueueHealthOptions,
  queueHealthOptions,
  queueVerdict,
  type Verdict,
  verdictOf,
} from './verdict.js';

const TIMING = { cacheMs: 1000, patienceMs: 1500 };

/**
 * Terminus indicators for the queue. Trouble that should not take a pod out of service is
 * `degraded` on Terminus 12, and `up` with a `message` on 11.
 */
@Injectable()
export class PgQueueHealthIndicator {
  private readonly reachability: Reachability;
  private readonly databaseHealth: DatabaseHealth;
  private readonly facts: Probe<DatabaseFacts>;
  private readonly stats: LRUCache<string, Probe<QueueStats>>;

  constructor(
    private readonly engine: QueueEngine,
    private readonly indicators: HealthIndicatorService,
  ) {
    const { listener } = engine.settings as { listener?: unknown };
    this.reachability = new Reachability(engine, listener === false);
    this.databaseHealth = new DatabaseHealth(engine.database);
    this.facts = new Probe(() => this.databaseHealth.measure(), TIMING);
    this.stats = new LRUCache({
      max: 1000,
      memoMethod: (queue) => new Probe(() => engine.service(QueueAdmin).stats(queue), TIMING),
    });
  }

  /** Down when this process's own loops are stuck; never because the database is away. */
  liveness<Key extends string>(key: Key): Promise<HealthIndicatorResult<Key>> {
    const stuck = this.engine.stuckLoops.map((name) => `${name} is stuck.`);
    return Promise.resolve(this.result(key, verdictOf(stuck, [])));
  }

  /** Down when the database cannot be reached, the lease has lapsed or the process is draining. */
  async readiness<Key extends string>(key: Key): Promise<HealthIndicatorResult<Key>> {
    if (!this.engine.workers.isDraining) return this.result(key, await this.reachability.check());
    return this.result(key, verdictOf(['The process is draining.'], []));
  }

  /** Down when a due job has waited too long, or too many are dead. */
  async queue<Key extends string>(
    key: Key,
    options: QueueHealthOptions,
  ): Promise<HealthIndicatorResult<Key>> {
    const { queue, ...limits } = queueHealthOptions(options, 'options');
    return this.measured(key, async () =>
      queueVerdict(await this.stats.memo(queue).read(), limits),
    );
  }

  /** Down when bloat, the vacuum horizon, transaction id age or the notification queue is critical. */
  database<Key extends string>(
    key: Key,
    thresholds?: DatabaseThresholds,
  ): Promise<HealthIndicatorResult<Key>> {
    return this.measured(key, async () => {
      const report = await this.databaseHealth.judge(() => this.facts.read(), thresholds);
      const messages = (level: string): string[] =>
        report.findings.flatMap((finding) => (finding.level === level ? finding.message : []));
      return verdictOf(messages('critical'), messages('warning'), { ...report });
    });
  }

  /** A measurement that fails is down, unless it only waits for a server that is answering. */
  private async measured<Key extends string>(
    key: Key,
    measure: () => Promise<Verdict>,
  ): Promise<HealthIndicatorResult<Key>> {
    // Asked meanwhile, so that a hanging database costs one wait and not two.
    const serverAnswers = this.reachability.serverAnswers();
    try {
      return this.result(key, await measure());
    } catch (error) {
      if (hasCode(error, 'INVALID_OPTION')) throw error;
      const status = isDelay(error) && (await serverAnswers) ? 'degraded' : 'down';
      return this.result(key, { status, details: { message: explain(error) } });
    }
  }

  private result<Key extends string>(key: Key, verdict: Verdict): HealthIndicatorResult<Key> {
    const { status, details } = verdict;
    const session = this.indicators.check(key);
    // Terminus 11 has no `degraded`.
    if (status === 'degraded' && status in session) return session.degraded(details);
    return status === 'down' ? session.down(details) : session.up(details);
  }
}

/** Apart from `PgQueueHealthModule`, whose own indicator needs a `PgQueueModule` without a name. */
@Module({ imports: [TerminusModule] })
class NamedPgQueueHealthModule {}

/** Provides `PgQueueHealthIndicator`. Import it beside `TerminusModule`. */
@Module({
  imports: [TerminusModule],
  providers: [PgQueueHealthIndicator],
  exports: [PgQueueHealthIndicator],
})
export class PgQueueHealthModule {
  /** The indicator of a named `PgQueueModule`, for `@InjectPgQueue(PgQueueHealthIndicator, name)`. */
  static forModule(name: string): DynamicModule {
    const provide = getPgQueueToken(PgQueueHealthIndicator, name);
    const useFactory = (engine: QueueEngine, indicators: HealthIndicatorService): unknown =>
      new PgQueueHealthIndicator(engine, indicators);
    const inject = [getPgQueueToken(QueueEngine, name), HealthIndicatorService];
    return {
      module: NamedPgQueueHealthModule,
      providers: [{ provide, useFactory, inject }],
      exports: [provide],
    };
  }
}
