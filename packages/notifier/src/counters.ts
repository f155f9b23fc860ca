/** Totals since the notifier was made. */
export interface NotifierCounters {
  /** Notifications that arrived, however many subscribers each had. */
  received: number;
  /** Notifications that Postgres accepted, some perhaps in transactions that rolled back. */
  sent: number;
  /** Notifications that a subscriber's full buffer dropped. */
  dropped: number;
  /** Payloads that a subscriber could not read. */
  invalid: number;
  /** Calls of a handler that threw. */
  handlerErrors: number;
  /** Times that listening resumed after a lost connection. */
  reconnects: number;
}

export function createCounters(): NotifierCounters {
  return { received: 0, sent: 0, dropped: 0, invalid: 0, handlerErrors: 0, reconnects: 0 };
}
