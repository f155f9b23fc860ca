import type { BaseJob, ErrorRecord, Outcome } from '@pg-queue/queue';

/** Which attempt at which job an event is about. */
export type JobEventSubject = Pick<BaseJob, 'id' | 'queue' | 'kind' | 'attempt' | 'group' | 'meta'>;

/** A handler was called. */
export interface JobStarted extends JobEventSubject {
  type: 'started';
}

/** An attempt ended, and this process has told the database. */
export interface JobEnded extends JobEventSubject {
  type: 'completed' | 'retried' | 'dead' | 'cancelled' | 'snoozed';
  /** From the moment that the job was due until a process took it. */
  waitMs: number;
  /** How long its handler ran. */
  runMs: number;
  /** For `retried` and `snoozed`, how long until it is due again. */
  delayMs: number | undefined;
  /** What the handler threw, or why it was aborted. Its text may quote the payload. */
  error: ErrorRecord | undefined;
}

/** A step in the life of a job that this process runs. */
export type JobEvent = JobStarted | JobEnded;

export function startedEvent({ id, queue, kind, attempt, group, meta }: BaseJob): JobStarted {
  return { type: 'started', id, queue, kind, attempt, group, meta };
}

/** Jobs that were handed back unstarted have no event. */
export function endedEvents(outcomes: readonly Outcome[]): JobEnded[] {
  return outcomes.flatMap(({ kind, attempt, runMs, delayMs, error }): JobEnded[] => {
    if (kind === 'released') return [];
    const { id, number, group, meta, claim, dueAt } = attempt;
    const subject = { id, queue: claim.queue, kind: attempt.kind, attempt: number, group, meta };
    const waitMs = Math.max(0, claim.claimedAt - dueAt);
    const runsAgain = kind === 'retried' || kind === 'snoozed';
    return [
      { type: kind, ...subject, waitMs, runMs, delayMs: runsAgain ? delayMs : undefined, error },
    ];
  });
}
