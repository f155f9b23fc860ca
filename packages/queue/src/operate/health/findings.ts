import ms from 'ms';
import pg from 'pg';
import {
  type DatabaseFacts,
  type FailingTask,
  type Finding,
  type HorizonHolder,
  type IndexSize,
  type RelationSize,
  type TableSize,
  wastedBytes,
} from './database-report.js';
import { levelOf, type ThresholdValues } from './thresholds.js';

type Words = (holder: HorizonHolder) => { who: string; advice: string };

const session = ({ pid, name }: HorizonHolder): string =>
  `pid ${pid}${name ? `, ${JSON.stringify(name)}` : ''}`;

const slot: Words = ({ name, state }) => ({
  who: `The ${state ? 'inactive ' : ''}replication slot ${JSON.stringify(name)}`,
  advice:
    'Let its standby or consumer catch up, or end the long query there. If it is abandoned, run ' +
    `SELECT pg_drop_replication_slot(${pg.escapeLiteral(name ?? '')}).`,
});

const WORDS: Record<HorizonHolder['kind'], Words> = {
  transaction: (holder) => ({
    who: `A transaction (${session(holder)})`,
    advice: `Let it finish, or end it with SELECT pg_terminate_backend(${holder.pid}).`,
  }),
  idleInTransaction: (holder) => ({
    who: `A session that is idle in a transaction (${session(holder)})`,
    advice:
      `End it with SELECT pg_terminate_backend(${holder.pid}), and set ` +
      'idle_in_transaction_session_timeout so that it does not happen again.',
  }),
  slot,
  logicalSlot: slot,
  preparedTransaction: ({ name }) => ({
    who: `The prepared transaction ${JSON.stringify(name)}`,
    advice:
      'Find out what its coordinator decided, then run COMMIT PREPARED or ' +
      `ROLLBACK PREPARED ${pg.escapeLiteral(name ?? '')}.`,
  }),
  standby: (holder) => ({
    who: `A standby (${session(holder)})`,
    advice: 'End the long query on that standby, or turn its hot_standby_feedback off.',
  }),
};

/** A finding for a holder of the vacuum horizon, if it has held it for too long. */
export function horizonFindings(holder: HorizonHolder, thresholds: ThresholdValues): Finding[] {
  const { kind, heldMs, exact, transactionsBehind } = holder;
  const levels = [
    heldMs === null ? undefined : levelOf(heldMs, thresholds.horizonAge),
    exact ? undefined : levelOf(transactionsBehind, thresholds.horizonTransactions),
  ];
  if (!levels.some(Boolean)) return [];

  const { who, advice } = WORDS[kind](holder);
  const sparesOurTables = kind === 'logicalSlot';
  const what = sparesOurTables ? 'the vacuum of the system catalogs' : 'vacuum';
  const time =
    heldMs === null
      ? 'an unknown time'
      : `${exact ? '' : 'at least '}${ms(heldMs, { long: true })}`;
  return [
    {
      check: 'horizon',
      level: levels.includes('critical') && !sparesOurTables ? 'critical' : 'warning',
      message: `${who} has held back ${what} for ${time}, or ${transactionsBehind} transactions.`,
      advice,
    },
  ];
}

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

/** A task fails now and then because it meets a lock. This many failures in a row are no accident. */
const FAILURES_FOR_A_WARNING = 3;
const STALLED_AFTER_MS = 120_000;

const ADVICE: Record<string, string> = {
  '42501': "Give the app's role the grants that the manual lists.",
  '55P03': "Look among the open transactions for one that has locked the queue's tables.",
  '57014':
    "Behind a transaction pooler, the role's statement_timeout applies. Raise it, or run this command yourself.",
};
const READ_THE_LOG = 'The log of the maintaining process has the reason.';

/** Findings about maintenance that fails, or does not run although an app does. */
export function maintenanceFindings({ failingTasks, unmaintainedMs }: DatabaseFacts): Finding[] {
  const findings = failingTasks.map(taskFinding);
  if (unmaintainedMs !== null && unmaintainedMs >= STALLED_AFTER_MS) {
    findings.push({
      check: 'maintenance',
      level: 'warning',
      message: `An app is running, yet nothing has been pruned for ${ms(unmaintainedMs, { long: true })}.`,
      advice:
        'Unless a long vacuum or rebuild is under way, look for "Maintenance failed" in the logs.',
    });
  }
  return findings;
}

function taskFinding({ task, sqlState, failures }: FailingTask): Finding {
  const howOften = failures === 1 ? 'once' : `${failures} times in a row`;
  return {
    check: 'maintenance',
    level: failures >= FAILURES_FOR_A_WARNING ? 'warning' : 'info',
    message: `The maintenance task "${task}" has failed ${howOften}${sqlState ? ` (SQLSTATE ${sqlState})` : ''}.`,
    advice: ADVICE[sqlState ?? ''] ?? READ_THE_LOG,
  };
}

type Candidate = Omit<Finding, 'level'> & { level: Finding['level'] | false | undefined };

/** Findings about the server, about maintenance, and about what this role cannot see. */
export function serverFindings(facts: DatabaseFacts, thresholds: ThresholdValues): Finding[] {
  const candidates: Candidate[] = [
    {
      check: 'transactionIdAge',
      level: levelOf(facts.transactionIdAge, thresholds.transactionIdAge),
      message:
        `The oldest unfrozen transaction id is ${facts.transactionIdAge} transactions old. ` +
        'Postgres refuses writes near 2.1 billion.',
      advice:
        'Release whatever holds the vacuum horizon, then run VACUUM as a superuser in the database ' +
        'that SELECT datname FROM pg_database ORDER BY age(datfrozenxid) DESC lists first.',
    },
    {
      check: 'notificationQueue',
      level: levelOf(facts.notificationQueueUsage, thresholds.notificationQueue),
      message:
        `The notification queue is ${(100 * facts.notificationQueueUsage).toFixed(1)}% full. ` +
        'When it is full, every transaction that notifies fails.',
      advice:
        'A session that ran LISTEN is in a long transaction, or has stopped reading its socket. End ' +
        'it; from 50% on, the server log names its pid.',
    },
    {
      check: 'autovacuum',
      level: !facts.autovacuum && 'warning',
      message: 'Autovacuum is off.',
      advice: 'Set autovacuum = on.',
    },
    {
      check: 'autovacuum',
      level: !facts.tracksCounts && 'warning',
      message: 'Postgres counts no rows, so dead ones are neither reported nor vacuumed in time.',
      advice: 'Set track_counts = on.',
    },
    {
      check: 'maintenance',
      level: !facts.maintainer && 'info',
      message: 'No process is maintaining the queue, so nothing that has expired is pruned.',
      advice: 'Any running app takes this up within seconds.',
    },
    {
      check: 'maintenance',
      level: facts.maintainer?.ownsTables === false && 'info',
      message:
        "The app's role does not own the queue's tables. It prunes them, but leaves vacuuming to " +
        'autovacuum and rebuilds no index.',
      advice:
        'For a busy queue, grant it MAINTAIN on them (Postgres 17 and later), run one process as the ' +
        'owner, or lower autovacuum_naptime.',
    },
    {
      check: 'visibility',
      level: !facts.seesAllSessions && 'info',
      message:
        "This role cannot see the state or start time of other roles' sessions. Those that hold " +
        'back vacuum are still listed, with a lower bound for the time where one is known.',
      advice: 'Grant it pg_read_all_stats.',
    },
    {
      check: 'visibility',
      level: !facts.tables && 'warning',
      message: "One of the queue's tables is locked, so their sizes and row counts are unknown.",
      advice: 'Look among the open transactions for a migration, a VACUUM FULL or a LOCK TABLE.',
    },
  ];
  return candidates.filter((candidate): candidate is Finding => Boolean(candidate.level));
}
