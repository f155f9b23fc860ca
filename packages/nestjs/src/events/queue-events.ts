import { Logger } from '@nestjs/common';
import { merge, mergeMap, type Observable, ReplaySubject, Subject, takeUntil } from 'rxjs';
import { describeFailure } from '@pg-queue/common';
import { guarded } from '@pg-queue/notifier';
import type { Handler, Outcome } from '@pg-queue/queue';
import { endedEvents, type JobEvent, type JobStarted, startedEvent } from './job-event.js';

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
