import type { Command } from 'commander';
import { type BrokenInvariant, DatabaseHealth, type DatabaseReport } from '@pg-queue/queue';
import { configFor, withDatabase } from '../../connect.js';
import { EXIT } from '../../exit-codes.js';
import { count, megabytes, span, table } from '../../output/format.js';
import type { Output } from '../../output/output.js';
import { checkNotifications, type NotificationCheck } from './check-notifications.js';

type Diagnosis = DatabaseReport & {
  notifications: NotificationCheck;
  /** Null while a table is locked against reading. */
  brokenInvariants: BrokenInvariant[] | null;
};

export function addDoctorCommand(program: Command, output: Output): void {
  program
    .command('doctor')
    .description("report on the database's health, check the stored jobs, and test notifications")
    .option('--listener <url>', "where to listen, as the module's listener option")
    .option('--strict', `exit with ${EXIT.unhealthy} on a warning too`)
    .action(async (flags: { listener?: string; strict?: boolean }, command: Command) => {
      const listener =
        flags.listener === undefined ? undefined : configFor(flags.listener, '--listener');
      const diagnosis = await withDatabase(
        command,
        async ({ config, database }): Promise<Diagnosis> => {
          const health = new DatabaseHealth(database);
          const report = await health.report();
          const brokenInvariants = report.tables && (await health.check());
          const notifications = await checkNotifications(listener ?? config, database.pool);
          const isWell = notifications.arrive && !brokenInvariants?.length;
          const level = report.level === 'ok' && !isWell ? 'warning' : report.level;
          return { ...report, level, notifications, brokenInvariants };
        },
      );
      output.data(diagnosis, [
        ...verdictOf(diagnosis),
        ...sessionsOf(diagnosis),
        ...tablesOf(diagnosis),
      ]);
      if (diagnosis.level === 'critical' || (flags.strict && diagnosis.level === 'warning')) {
        output.exitCode = EXIT.unhealthy;
      }
    });
}

function verdictOf(diagnosis: Diagnosis): string[] {
  const { level, findings, notifications, brokenInvariants, maintainer, ...facts } = diagnosis;
  return [
    `Health: ${level}`,
    ...findings.flatMap(({ level, message, advice }) => [
      '',
      `${level}: ${message}`,
      `  ${advice}`,
    ]),
    ...(notifications.arrive ? [] : ['', `warning: ${notifications.reason}`]),
    ...(brokenInvariants ?? []).flatMap(linesOf),
    '',
    `Stored jobs         ${brokenInvariants ? (brokenInvariants.length > 0 ? 'have faults' : 'are consistent') : 'are locked, and were not checked'}`,
    `Notifications       ${notifications.arrive ? 'arrive' : 'do not arrive'}`,
    `Notification queue  ${(100 * facts.notificationQueueUsage).toFixed(1)}% full`,
    `Transaction id age  ${count(facts.transactionIdAge)}`,
    `Autovacuum          ${facts.autovacuum ? 'on' : 'off'}`,
    `Maintenance         ${maintainer ? `by process ${maintainer.processId}` : 'no app is running'}`,
  ];
}

function linesOf({ invariant, cases, examples, advice }: BrokenInvariant): string[] {
  return [
    '',
    `warning: The invariant ${invariant} is broken. Cases: ${count(cases)}.`,
    ...examples.map(({ jobId, detail }) => (jobId ? `  Job ${jobId}: ${detail}` : `  ${detail}`)),
    `  ${advice}`,
  ];
}

function sessionsOf({ openTransactions }: Diagnosis): string[] {
  if (openTransactions.length === 0) return ['', 'No other transaction is open.'];
  const rows = openTransactions.map(({ pid, openMs, state, name }) => [
    String(pid),
    span(openMs),
    state ?? 'hidden',
    name ?? '',
  ]);
  return [
    '',
    'Oldest open transactions',
    ...table(['PID', 'OPEN FOR', 'STATE', 'APPLICATION'], rows),
  ];
}

function tablesOf({ tables }: Diagnosis): string[] {
  if (!tables) return [];
  const rows = tables.map(
    ({ name, liveRows, deadRows, bytes, toastBytes, indexes, lastVacuumAt }) => [
      name,
      liveRows,
      deadRows,
      megabytes(indexes.reduce((sum, index) => sum + index.bytes, bytes + toastBytes)),
      lastVacuumAt ?? 'never',
    ],
  );
  return ['', ...table(['TABLE', 'ROWS', 'DEAD ROWS', 'SIZE', 'LAST VACUUM'], rows)];
}
