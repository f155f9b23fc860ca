import { Logger } from '@nestjs/common';
import { merge, mergeMap, type Observable, ReplaySubject, Subject, takeUntil } from 'rxjs';
import { describeFailure } from '@pg-queue/common';
import { guarded } from '@pg-queue/notifier';
import type { BaseJob, ErrorRecord, Handler, Outcome } from '@pg-queue/queue';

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

function startedEvent({ id, queue, kind, attempt, group, meta }: BaseJob): JobStarted {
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

/** The life of the jobs that this process runs. No event is made while nobody subscribes. */
export class QueueEvents {
  /** Each start and each end of an attempt. It completes on shutdown, after the last job's end. */
  readonly jobs$: Observable<JobEvent>;
  private readonly started$ = new Subject<JobStarted>();
  private readonly closed$ = new ReplaySubject<void>(1);

  /** @internal Inject it instead of making one. */
  constructor(outcomes$: Observable<readonly Outcome[]>) {
    const ended$ = outcomes$.pipe(mergeMap(endedEvents));
    const jobs$ = merge(this.started$, ended$).pipe(takeUntil(this.closed$));
    this.jobs$ = guarded(jobs$, (thrown, event) => {
      // An event's error may quote a payload, so it is masked as one.
      const entry = describeFailure('A subscriber of QueueEvents failed', thrown, {
        payload: event,
      });
      new Logger('PgQueue').error(entry);
    });
  }

  /** @internal */
  announcingStarts(handler: Handler): Handler {
    const { started$ } = this;
    const handle: Handler['handle'] = (input, batch) => {
      if (started$.observed) for (const job of [input].flat()) started$.next(startedEvent(job));
      return handler.handle(input, batch);
    };
    return { ...handler, handle };
  }

  /** @internal */
  close(): void {
    this.closed$.next();
  }
}
