import { LogEntry, type Logger } from '../../../common/src/index.js';

/** The reply of retire-process.sql. It is null while a claim of that process is still under way. */
export interface Retired {
  taken: number;
  deaths: number;
  dead: { id: string; queue: string; attempt: number; group: string | null }[] | null;
}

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
