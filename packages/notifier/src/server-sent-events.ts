import { ignoreElements, interval, Observable, type OperatorFunction, tap } from 'rxjs';
import { END_ID } from './stored/message-store.js';
import type { ChannelEvent, GapReason } from './channels/channel.js';

/** Well below the 30 or 60 seconds after which proxies close an idle response. */
const HEARTBEAT_MS = 15_000;

/** What Nest's `@Sse` sends as one event. */
export interface ServerSentEvent {
  /** A heartbeat lacks it, and so the page sees no event. */
  data: string;
  id?: string;
  type?: string;
  comment?: string;
}

/** A subscription that `listen` has begun. */
interface Listening {
  isStored: boolean;
  after: string | undefined;
  /** On a stored channel it gives the id from which the subscriber misses nothing. */
  ready(): Promise<string | void>;
}

/**
 * Set while `serverSentEvents` subscribes to its source. Subscribing goes up a pipe synchronously, so
 * this reaches `listen` through the app's own operators, which an event of ours would confuse.
 */
let onListening: ((listening: Listening) => void) | undefined;

export function followListening(listening: Listening): void {
  onListening?.(listening);
}

function gapEvent(reason: GapReason): ServerSentEvent {
  return { type: 'gap', data: JSON.stringify({ reason }) };
}

/**
 * An RxJS operator for an `@Sse` route. A message's data is its payload as JSON, and a gap is an
 * event of the type `gap`. Both keep their id, which the browser sends back as `Last-Event-ID`.
 * It also sends heartbeats, and gives a browser an id before the first message.
 */
export function serverSentEvents(): OperatorFunction<ChannelEvent<unknown>, ServerSentEvent> {
  return (source) =>
    new Observable((stream) => {
      let id: string | undefined;
      // Without an id, Nest 11 would make one up.
      const beat = (): void => stream.next({ id, comment: '' } as ServerSentEvent);
      const open = async (listening: Listening): Promise<void> => {
        if (!listening.isStored) {
          // This may be a browser that has been away, and nothing was kept for it.
          await listening.ready();
          return stream.next(gapEvent('reconnected'));
        }
        id = listening.after;
        if (id !== undefined) return;
        // No message has this id, so a browser that drops before it has its place gets a gap.
        id = END_ID;
        beat();
        const place = await listening.ready();
        if (id !== END_ID) return;
        id = place!;
        beat();
      };
      const send = (event: ChannelEvent<unknown>): void => {
        ({ id } = event);
        const isGap = event.type === 'gap';
        stream.next({
          id,
          ...(isGap ? gapEvent(event.reason) : { data: JSON.stringify(event.payload) }),
        });
      };

      stream.add(interval(HEARTBEAT_MS).subscribe(beat));
      const outer = onListening;
      // The source itself reports a failure to listen.
      onListening = (listening) => void open(listening).catch(() => undefined);
      try {
        return source.pipe(tap(send), ignoreElements()).subscribe(stream);
      } finally {
        onListening = outer;
      }
    });
}
