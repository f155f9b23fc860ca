import { map, type OperatorFunction } from 'rxjs';
import type { ChannelEvent } from './channel-event.js';

/** What Nest's `@Sse` sends as one event. */
export interface ServerSentEvent {
  data: string;
  id?: string;
  type?: string;
}

/**
 * An RxJS operator for an `@Sse` route. A message's data is its payload as JSON, and a gap is an
 * event of the type `gap`. Both keep their id, which the browser sends back as `Last-Event-ID`.
 */
export function serverSentEvents(): OperatorFunction<ChannelEvent<unknown>, ServerSentEvent> {
  return map((event) =>
    event.type === 'message'
      ? { id: event.id, data: JSON.stringify(event.payload) }
      : { id: event.id, type: 'gap', data: JSON.stringify({ reason: event.reason }) },
  );
}
