import pg from 'pg';
import type { Finding } from './database-report.js';
import { type IndexSize, type RelationSize, type TableSize, wastedBytes } from './table-size.js';
import { levelOf, type ThresholdValues } from './thresholds.js';

const megabytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

/** Findings about one table's dead rows and size, and about its indexes. */
export function tableFindings(
  table: TableSize,
  schema: string,
  thresholds: ThresholdValues,
): Finding[] {
  const qualified = ({ name }: RelationSize): string => `"${schema}".${pg.escapeIdentifier(name)}`;
  const findings: Finding[] = [];
  const judgeSize = (relation: RelationSize, what: string, advice: string): void => {
    const wasted = wastedBytes(relation);
    const level = wasted > 0 && levelOf(wasted, thresholds.bloatBytes);
    if (!level) return;
    const { name, bytes, neededBytes } = relation;
    const message = `The ${what} ${name} takes ${megabytes(bytes)} and needs about ${megabytes(neededBytes)}.`;
    findings.push({ check: 'bloat', level, message, advice });
  };

  const { name, deadRows, liveRows, lastVacuumAt } = table;
  const level = deadRows > liveRows / 2 && levelOf(deadRows, thresholds.deadRows);
  if (level) {
    findings.push({
      check: 'deadRows',
      level,
      message:
        `The table ${name} has ${deadRows} dead rows and ${liveRows} live ones. ` +
        (lastVacuumAt ? `Its last vacuum was at ${lastVacuumAt}.` : 'No vacuum is on record.'),
      advice: `Release whatever holds the vacuum horizon. If nothing does, run VACUUM ${qualified(table)} as its owner.`,
    });
  }
  judgeSize(
    table,
    'table',
    'Release whatever holds the vacuum horizon; new rows then reuse the space. To give it back, run ' +
      `VACUUM (TRUNCATE) ${qualified(table)} as its owner, or VACUUM FULL, which blocks the queue while it runs.`,
  );
  for (const index of table.indexes) {
    if (index.valid) judgeSize(index, 'index', rebuildAdvice(index, qualified(index)));
    else {
      findings.push({
        check: 'maintenance',
        level: 'info',
        message: `The index ${index.name} is invalid: its build is under way or was interrupted.`,
        advice: `If it stays, run DROP INDEX CONCURRENTLY ${qualified(index)} as its owner.`,
      });
    }
  }
  return findings;
}

function rebuildAdvice({ rebuildable }: IndexSize, name: string): string {
  return rebuildable
    ? `Release whatever holds the vacuum horizon. If it stays large, run REINDEX INDEX CONCURRENTLY ${name} as its owner.`
    : `New entries reuse the space. To give it back, run REINDEX INDEX ${name}, which blocks the queue while it runs.`;
}
