import type { ClientConfig } from 'pg';
import { type Executor, messageOf } from '@pg-queue/common';
import { ListenerConnection } from '@pg-queue/notifier';
import { type BrokenInvariant, DatabaseHealth, type DatabaseReport } from '@pg-queue/queue';
import { type Cli, configFor } from '../cli.js';
import { EXIT } from '../input.js';
import { count, megabytes, paragraph, span, table } from '../output/format.js';

type Diagnosis = DatabaseReport & {
  notifications: NotificationCheck;
  /** Null while a table is locked against reading. */
  brokenInvariants: BrokenInvariant[] | null;
};

export function addDoctorCommand(cli: Cli): void {
  cli
    .command(
      'doctor',
      "report on the database's health, check the stored jobs, and test notifications",
    )
    .option('--listener <url>', "where to listen, as the module's listener option")
    .option('--strict', `exit with ${EXIT.unhealthy} on a warning too`)
    .action(async (flags: { listener?: string; strict?: boolean }) => {
      const listener =
        flags.listener === undefined ? undefined : configFor(flags.listener, '--listener');
      const { config, database } = await cli.connect();
      const health = new DatabaseHealth(database);
      const report = await health.report();
      const brokenInvariants = report.tables && (await health.check());
      const notifications = await checkNotifications(listener ?? config, database.pool);
      const isWell = notifications.arrive && !brokenInvariants?.length;
      const level = report.level === 'ok' && !isWell ? 'warning' : report.level;
      const diagnosis: Diagnosis = { ...report, level, notifications, brokenInvariants };
      cli.output.data(
        diagnosis,
        [verdictOf, sessionsOf, tablesOf].flatMap((part) => part(diagnosis)),
      );
      if (level === 'critical' || (flags.strict && level === 'warning'))
        cli.output.exitCode = EXIT.unhealthy;
    });
}

function verdictOf(diagnosis: Diagnosis): string[] {
  const { level, findings, notifications, brokenInvariants, maintainer, ...facts } = diagnosis;
  return [
    `Health: ${level}`,
    ...findings.flatMap((one) => paragraph(`${one.level}: ${one.message}`, `  ${one.advice}`)),
    ...paragraph(!notifications.arrive && `warning: ${notifications.reason}`),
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
  const head = ['PID', 'OPEN FOR', 'STATE', 'APPLICATION'];
  return paragraph('Oldest open transactions', ...table(head, rows));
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

/** Whether a notification sent on one connection reached another, and if not, why. */
interface NotificationCheck {
  arrive: boolean;
  reason: string | null;
}

const quiet = (): void => undefined;

/** Connects as an app's listener would, which proves delivery by sending itself a notification. */
async function checkNotifications(
  config: ClientConfig,
  pool: Executor,
): Promise<NotificationCheck> {
  const logger = { log: quiet, warn: quiet, error: quiet };
  const listener = new ListenerConnection({ config, pool, logger, listen: true });
  const reason = await listener.start().then(() => listener.unavailableReason ?? null, messageOf);
  await listener.close();
  return { arrive: reason === null, reason };
}
