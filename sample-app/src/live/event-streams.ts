import { Injectable, type BeforeApplicationShutdown, type MessageEvent } from '@nestjs/common';
import { ReplaySubject, takeUntil, type Observable } from 'rxjs';

/** Ends server-sent events at shutdown, since an open stream keeps HTTP from closing. */
@Injectable()
export class EventStreams implements BeforeApplicationShutdown {
  private readonly shutdown = new ReplaySubject<void>(1);

  untilShutdown(events: Observable<MessageEvent>): Observable<MessageEvent> {
    return events.pipe(takeUntil(this.shutdown));
  }

  beforeApplicationShutdown(): void {
    this.shutdown.next();
  }
}
