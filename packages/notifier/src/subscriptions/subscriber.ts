import { isThenable, type Logger, type PgQueueError } from '@pg-queue/common';
import { type ChannelEvent, type CheckedChannel, gap } from '../channels/channel.js';
import { decodePayload } from '../channels/payload.js';
import { EventBuffer } from './event-buffer.js';
import { HandlerFailures, type NotifierCounters } from './handler-failures.js';

const DEFAULT_BUFFER_SIZE = 1000;
// What arrives during a slow boot is no sign of a slow handler, so far more of it may wait.
const HELD_BUFFER_SIZE = 1_000_000;

export interface SubscriberOptions {
  channel: CheckedChannel;
  handler: (event: ChannelEvent<unknown>) => unknown;
  /** Called if the notifier ends the subscription: with the reason, or with none on closing. */
  onEnd(error?: PgQueueError): void;
  bufferSize?: number;
  /** Events are kept from the handler until this resolves. */
  heldUntil?: Promise<void>;
}

/** Hands one channel's events to one handler, one at a time, and never makes the sender wait. */
export class Subscriber {
  private readonly handle: (event: ChannelEvent) => unknown;
  /** Exists from when an event has to wait until the handler has caught up. */
  private buffer?: EventBuffer;
  private readonly failures: HandlerFailures;
  /** The event that the handler has now, as it arrived. The handler may change its decoded copy. */
  private current?: ChannelEvent;
  private readonly warned = new Set<string>();
  private busy = false;
  private held = false;
  private stopped = false;
  private readonly onIdle: (() => void)[] = [];

  constructor(
    private readonly options: SubscriberOptions,
    private readonly logger: Logger,
    private readonly counters: NotifierCounters,
  ) {
    this.failures = new HandlerFailures(options.channel.name, logger, counters);
    this.handle = options.channel.json ? (event) => this.decode(event) : options.handler;
    if (options.heldUntil) this.hold(options.heldUntil);
  }

  get channel(): CheckedChannel {
    return this.options.channel;
  }

  /** Whether an event would go straight to the handler. */
  get isFree(): boolean {
    return !this.busy && !this.held;
  }

  /** Resolves when the handler has been released, and has finished with every event so far. */
  async free(): Promise<void> {
    if (this.held) await this.options.heldUntil;
    await this.idle();
  }

  push(event: ChannelEvent): void {
    if (this.stopped) return;
    if (this.busy || this.held) return (this.buffer ??= this.createBuffer()).add(event);
    this.busy = true;
    this.work(event);
  }

  /** Resolves when the handler has finished with every event so far. */
  async idle(): Promise<void> {
    if (this.busy) await new Promise<void>((resolve) => this.onIdle.push(resolve));
  }

  stop(): void {
    this.stopped = true;
    this.buffer?.clear();
  }

  end(error?: PgQueueError): void {
    if (this.stopped) return;
    this.stop();
    this.options.onEnd(error);
  }

  private hold(until: Promise<void>): void {
    this.held = true;
    void until.then(() => {
      this.held = false;
      this.busy = true;
      this.goOn();
    });
  }

  private createBuffer(): EventBuffer {
    const size = this.options.bufferSize ?? DEFAULT_BUFFER_SIZE;
    return new EventBuffer(this.held ? Math.max(size, HELD_BUFFER_SIZE) : size, (messages) => {
      this.counters.dropped += messages;
      this.warnOnce('fell behind and lost notifications. Make it faster or raise its bufferSize');
    });
  }

  /** Handles `first` and what is buffered, pausing at each call that gives a promise. */
  private work(first: ChannelEvent | undefined): void {
    const { handle } = this;
    for (let event = first; event; event = this.buffer?.take()) {
      this.current = event;
      try {
        const result = handle(event);
        if (result && isThenable(result)) {
          return void Promise.resolve(result).then(this.goOn, this.recover);
        }
      } catch (error) {
        this.report(error);
      }
    }
    this.busy = false;
    this.current = undefined;
    this.buffer?.clear();
    this.buffer = undefined;
    while (this.onIdle.length > 0) this.onIdle.pop()?.();
  }

  private readonly goOn = (): void => this.work(this.buffer?.take());

  private readonly recover = (error: unknown): void => {
    this.report(error);
    this.goOn();
  };

  // Each subscriber decodes for itself, so that none sees another's changes to a payload.
  private decode(event: ChannelEvent): unknown {
    const { channel } = this.options;
    if (event.type === 'gap') return this.call(event);
    let decoded: unknown;
    try {
      decoded = decodePayload(channel, event.payload);
    } catch {
      return this.refuse(event.id);
    }
    const accept = (payload: unknown): unknown => this.call({ ...event, payload });
    return isThenable(decoded)
      ? decoded.then(accept, () => this.refuse(event.id))
      : accept(decoded);
  }

  private call(event: ChannelEvent<unknown>): unknown {
    const { handler } = this.options;
    return this.stopped ? undefined : handler(event);
  }

  // The parser's and the schema's own messages may quote the payload, so they are not logged.
  private refuse(id: string | undefined): unknown {
    this.counters.invalid++;
    this.warnOnce('got a gap for a payload that is not JSON or does not match the schema');
    return this.call(gap(this.options.channel.name, 'invalid', id));
  }

  private report(error: unknown): void {
    this.failures.report(error, this.current);
  }

  private warnOnce(problem: string): void {
    if (this.warned.has(problem)) return;
    this.warned.add(problem);
    this.logger.warn(`A subscriber of channel "${this.options.channel.name}" ${problem}.`);
  }
}
