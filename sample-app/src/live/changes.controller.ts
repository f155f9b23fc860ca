import { BadRequestException, Controller, Headers, Sse, type MessageEvent } from '@nestjs/common';
import { PgQueueError, serverSentEvents } from 'nestjs-pg-queue';
import type { Observable } from 'rxjs';
import { Changes } from './changes.js';

@Controller('changes')
export class ChangesController {
  constructor(private readonly changes: Changes) {}

  @Sse()
  follow(@Headers('last-event-id') after?: string): Observable<MessageEvent> {
    try {
      return this.changes.follow(after).pipe(serverSentEvents());
    } catch (error) {
      const isBadId = error instanceof PgQueueError && error.code === 'INVALID_OPTION';
      throw isBadId ? new BadRequestException('Last-Event-ID is not the id of a change') : error;
    }
  }
}
