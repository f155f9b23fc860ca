import { gap, type ChannelEvent } from '../channels/channel.js';

// A count alone would let large payloads fill a gigabyte.
const MAX_CHARACTERS = 32 * 1024 * 1024;

interface Link {
  event: ChannelEvent;
  next?: Link;
}

function sizeOf(event: ChannelEvent): number {
  return event.type === 'message' ? event.payload.length : 0;
}

/** The events that wait for a busy handler. When full, it swaps the oldest for one gap. */
export class EventBuffer {
  private first?: Link;
  private last?: Link;
  private count = 0;
  private characters = 0;
  private overflow?: ChannelEvent;
  private trimming?: NodeJS.Immediate;

  constructor(
    private readonly capacity: number,
    private readonly onDrop: (messages: number) => void,
  ) {}

  add(event: ChannelEvent): void {
    const link: Link = { event };
    if (this.last) this.last.next = link;
    else this.first = link;
    this.last = link;
    this.count++;
    this.characters += sizeOf(event);
    // One read from the socket yields thousands of events before any promise can settle. A handler
    // is only behind if they are still here when the event loop turns.
    if (this.overfull) this.trimming ??= setImmediate(() => this.trim());
  }

  take(): ChannelEvent | undefined {
    const { overflow } = this;
    this.overflow = undefined;
    return overflow ?? this.takeOldest();
  }

  clear(): void {
    clearImmediate(this.trimming);
    this.first = this.last = this.overflow = this.trimming = undefined;
    this.count = this.characters = 0;
  }

  private get overfull(): boolean {
    return this.count > this.capacity || this.characters > MAX_CHARACTERS;
  }

  private takeOldest(): ChannelEvent | undefined {
    if (!this.first) return undefined;
    const { event, next } = this.first;
    this.first = next;
    if (!next) this.last = undefined;
    this.count--;
    this.characters -= sizeOf(event);
    return event;
  }

  private trim(): void {
    this.trimming = undefined;
    let messages = 0;
    for (let event; this.overfull && (event = this.takeOldest());) {
      this.overflow ??= gap(event.channel, 'overflow');
      if (event.type === 'message') messages++;
    }
    if (messages > 0) this.onDrop(messages);
  }
}
