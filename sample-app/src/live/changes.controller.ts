import { Controller, Headers, Sse, type MessageEvent } from '@nestjs/common';
import { serverSentEvents } from 'nestjs-pg-queue';
import type { Observable } from 'rxjs';
import { Changes } from './changes.js';
import { EventStreams } from './event-streams.js';

@Controller('changes')
export class ChangesController {
  constructor(
    private readonly changes: Changes,
    private readonly streams: EventStreams,
  ) {}

  @Sse()
  follow(@Headers('last-event-id') after?: string): Observable<MessageEvent> {
    return this.streams.untilShutdown(this.changes.follow(after).pipe(serverSentEvents()));
  }
}
