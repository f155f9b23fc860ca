import { LogEntry, type Logger } from '@pg-queue/common';
import type { Retired } from './calls.js';

/** Logs the jobs that died with their process, which could not do so itself. */
export function reportDeaths({ dead, deaths }: Retired, logger: Logger): void {
  for (const { id, queue, attempt, group } of dead ?? []) {
    const message = `Job ${id} of "${queue}" is dead: its process died or fell silent during its last attempt (${attempt}).`;
    const fields = { queue, jobId: id, attempt, group: group ?? undefined, errorType: 'JOB_LOST' };
    logger.error(new LogEntry(message, fields));
  }
  const unnamed = deaths - (dead?.length ?? 0);
  if (unnamed > 0) logger.error(`${unnamed} more jobs died with that process.`);
}
