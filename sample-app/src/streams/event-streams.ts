import { Injectable, type BeforeApplicationShutdown, type MessageEvent } from '@nestjs/common';
import { map, ReplaySubject, takeUntil, type Observable } from 'rxjs';

/** Makes server-sent events that end at shutdown, since an open stream keeps HTTP from closing. */
@Injectable()
export class EventStreams implements BeforeApplicationShutdown {
  private readonly shutdown = new ReplaySubject<void>(1);

  of(source: Observable<object>): Observable<MessageEvent> {
    return source.pipe(
      map((data) => ({ data })),
      takeUntil(this.shutdown),
    );
  }

  beforeApplicationShutdown(): void {
    this.shutdown.next();
  }
}
