import { FEATURES } from '../../features/index.js';
import type { FeatureClass } from '../../run/feature.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { databaseFacts, summarizeCheck } from './calls.js';
import type {
  BrokenInvariant,
  DatabaseFacts,
  DatabaseReport,
  FindingLevel,
} from './database-report.js';
import { horizonFindings, maintenanceFindings, serverFindings, tableFindings } from './findings.js';
import { type DatabaseThresholds, parseThresholds } from './thresholds.js';

const WORST_FIRST: readonly FindingLevel[] = ['critical', 'warning', 'info'];
const CHECK_TIMEOUT_MS = 10 * 60_000;

/** Reports on what kills a queue in production. It only reads, and works in any process. */
export class DatabaseHealth {
  constructor(private readonly database: QueueDatabase) {}

  /** Measures the database and judges it. */
  report(thresholds?: DatabaseThresholds): Promise<DatabaseReport> {
    return this.judge(() => this.measure(), thresholds);
  }

  /** The facts alone, from one statement. */
  measure(): Promise<DatabaseFacts> {
    return this.database.call(databaseFacts, {});
  }

  /** What is wrong with the stored jobs. It reads them all, so it is no part of the report. */
  check(): Promise<BrokenInvariant[]> {
    return this.database.call(summarizeCheck, {}, { timeoutMs: CHECK_TIMEOUT_MS });
  }

  /** Judges facts from elsewhere, such as a cache. They are asked for once the thresholds are checked. */
  async judge(
    getFacts: () => Promise<DatabaseFacts>,
    thresholds?: DatabaseThresholds,
  ): Promise<DatabaseReport> {
    const lines = parseThresholds(thresholds);
    const facts = await getFacts();
    const findings = [
      ...facts.horizonHolders.flatMap((holder) => horizonFindings(holder, lines)),
      ...(facts.tables ?? []).flatMap((table) => tableFindings(table, this.database.schema, lines)),
      ...maintenanceFindings(facts),
      ...FEATURES.flatMap((type: FeatureClass) => type.findings?.(facts) ?? []),
      ...serverFindings(facts, lines),
    ].sort((a, b) => WORST_FIRST.indexOf(a.level) - WORST_FIRST.indexOf(b.level));
    const worst = findings[0]?.level ?? 'info';
    return { level: worst === 'info' ? 'ok' : worst, findings, ...facts };
  }
}
