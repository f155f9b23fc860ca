import { describeFailure, type Logger } from '@pg-queue/common';
import type { ChannelEvent } from '../channels/channel.js';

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

const LOGGED_PER_PERIOD = 10;
const PERIOD_MS = 10_000;

/** Counts and logs what one handler throws. Of a storm, it logs the start and then a total. */
export class HandlerFailures {
  private inPeriod = 0;
  private period?: NodeJS.Timeout;

  constructor(
    private readonly channel: string,
    private readonly logger: Logger,
    private readonly counters: NotifierCounters,
  ) {}

  /** The values in `event` are masked in the log. */
  report(error: unknown, event: ChannelEvent<unknown> | undefined): void {
    this.counters.handlerErrors++;
    this.period ??= setTimeout(() => this.endPeriod(), PERIOD_MS).unref();
    if (++this.inPeriod > LOGGED_PER_PERIOD) return;
    const { channel } = this;
    const payload = event?.type === 'message' ? valuesIn(event.payload) : undefined;
    const what = `A handler of channel "${channel}" failed`;
    this.logger.error(describeFailure(what, error, { payload, fields: { channel } }));
  }

  private endPeriod(): void {
    const unlogged = this.inPeriod - LOGGED_PER_PERIOD;
    this.inPeriod = 0;
    this.period = undefined;
    if (unlogged <= 0) return;
    this.logger.error(
      `A handler of channel "${this.channel}" failed ${unlogged} more times in ${PERIOD_MS / 1000} s.`,
    );
  }
}

/** Text is often JSON, on any kind of channel, and an error then quotes the values inside it. */
function valuesIn(payload: unknown): unknown {
  if (typeof payload !== 'string') return payload;
  try {
    return [payload, JSON.parse(payload)];
  } catch {
    return payload;
  }
}
