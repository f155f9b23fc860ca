import type { DatabaseFacts, Finding } from './database-report.js';
import { levelOf, type ThresholdValues } from './thresholds.js';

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
