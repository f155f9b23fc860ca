import { Controller, Headers, Sse, type MessageEvent } from '@nestjs/common';
import { serverSentEvents } from 'nestjs-pg-queue';
import type { Observable } from 'rxjs';
import { Changes } from './changes.js';

@Controller('changes')
export class ChangesController {
  constructor(private readonly changes: Changes) {}

  @Sse()
  follow(@Headers('last-event-id') after?: string): Observable<MessageEvent> {
    return this.changes.follow(after).pipe(serverSentEvents());
  }
}
