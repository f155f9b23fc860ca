import { filter, map, pipe, type OperatorFunction } from 'rxjs';

/** One notification. */
export interface ChannelMessage<Payload = string> {
  readonly type: 'message';
  readonly channel: string;
  readonly payload: Payload;
  /** On a stored channel: pass it as `after` to resume. */
  readonly id?: string;
}

/**
 * Why notifications may have been missed: the connection was lost, it is back, the subscriber fell
 * too far behind, or a payload could not be read. On a stored channel, messages have expired, or
 * the database has lost commits.
 */
export type GapReason =
  'disconnected' | 'reconnected' | 'overflow' | 'invalid' | 'expired' | 'lost';

/** Says that notifications may have been missed. Drop or reload whatever depends on them. */
export interface ChannelGap {
  readonly type: 'gap';
  readonly channel: string;
  readonly reason: GapReason;
  /** On a stored channel: pass it as `after` to resume behind the gap. */
  readonly id?: string;
}

/** What a subscriber receives. */
export type ChannelEvent<Payload = string> = ChannelMessage<Payload> | ChannelGap;

export function gap(channel: string, reason: GapReason, id?: string): ChannelGap {
  return id === undefined ? { type: 'gap', channel, reason } : { type: 'gap', channel, reason, id };
}

/** An RxJS operator that keeps the messages' payloads and drops the gaps. */
export function payloads<Payload>(): OperatorFunction<ChannelEvent<Payload>, Payload> {
  return pipe(
    filter((event): event is ChannelMessage<Payload> => event.type === 'message'),
    map((event) => event.payload),
  );
}
