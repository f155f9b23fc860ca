import ms from 'ms';
import type { DatabaseFacts, FailingTask, Finding } from './database-report.js';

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
