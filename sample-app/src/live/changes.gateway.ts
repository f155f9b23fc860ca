import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import type { ChannelEvent } from 'nestjs-pg-queue';
import { defer, finalize, type Observable } from 'rxjs';
import { Changes, type Change } from './changes.js';

/**
 * The page uses a WebSocket because a browser opens only six HTTP/1.1 connections to a host, over
 * all its tabs, and each stream of server-sent events holds one.
 */
@WebSocketGateway({ path: '/changes/socket' })
export class ChangesGateway {
  constructor(private readonly changes: Changes) {}

  @SubscribeMessage('follow')
  follow(socket: { close(): void }, data?: { after?: string }): Observable<ChannelEvent<Change>> {
    // If the changes end or fail, the closed socket tells the page to connect again.
    return defer(() => this.changes.follow(data?.after)).pipe(finalize(() => socket.close()));
  }

  /** A page cannot see WebSocket's own pings, so it asks whether its socket still works. */
  @SubscribeMessage('ping')
  ping(): { type: 'pong' } {
    return { type: 'pong' };
  }
}
