import type { Observable } from 'rxjs';
import type { ChannelEvent } from '../channels/channel-event.js';

/** `disabled` means that notifications cannot arrive; only `closed` follows it. */
export type SourceStatus = 'connecting' | 'connected' | 'reconnecting' | 'disabled' | 'closed';

/** All that subscriptions need of the connection. A test double can stand in for it. */
export interface NotificationSource {
  /** Starts with the current status. Each `connected` is a new session that listens to nothing. */
  readonly status$: Observable<SourceStatus>;
  /**
   * Gets whole payloads as text, and gaps of one channel. Set it before the first connection. It is
   * a callback because an Observable would cost about as much as the rest of a notification's way.
   */
  onEvent?: (event: ChannelEvent) => void;
  /** Set before the status becomes `disabled`. */
  readonly unavailableReason: string | undefined;
  /**
   * Starts and stops listening, and gives the names that the database refused. A rejection means
   * that the session is lost, which `status$` reports.
   */
  changeChannels(listen: readonly string[], unlisten: readonly string[]): Promise<string[]>;
}
