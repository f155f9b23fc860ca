import { hasCode, performance, SharedCalls } from '@pg-queue/common';
import { type CheckedChannel, FIRST_ID, MAX_SEGMENT_MESSAGES, toId } from '@pg-queue/notifier';
import { type QueueDatabase, timeoutFor } from '../../store/calls/queue-database.js';
import { appendMessages, SEGMENT_SEPARATOR } from './calls.js';

/** A message, or none for a call that only waits for the pending messages to get their ids. */
type Write = { channel: CheckedChannel; json: string } | undefined;

// Weights are characters, plus roughly what a waiting call costs in memory.
const CALL_WEIGHT = 200;
const MAX_BATCH_WEIGHT = 256 * 1024;
/** Two clocks drift apart by less than this. */
const DRIFT_MICROS_PER_MS = 0.1;

/** Writes one channel's messages in the order of the calls. Concurrent calls share a statement. */
export class ChannelWriter {
  /** The channel's last id, as of the last write that has been answered. */
  lastId = FIRST_ID;
  /** The database's clock is at least this far ahead of `performance.now()`. */
  clockAheadMicros = -Infinity;
  private clockReadAt = 0;
  /** The reply to each is the channel's last id before its statement. */
  readonly writes = new SharedCalls<Write, string>({
    send: (writes) => this.send(writes),
    blamesAnItem: (error) => hasCode(error, 'ENCODE_FAILED'),
    weigh: (message) => CALL_WEIGHT + (message?.json.length ?? 0),
    maxWeight: MAX_BATCH_WEIGHT,
  });

  constructor(
    private readonly database: QueueDatabase,
    private readonly name: string,
  ) {}

  private async send(writes: Write[]): Promise<string[]> {
    const segments = toSegments(writes);
    const payloads = segments.map(({ lines }) => lines.join('\n')).join(SEGMENT_SEPARATOR);
    const args = {
      channel: this.name,
      keys: segments.map(({ channel }) => channel.key ?? ''),
      counts: segments.map(({ lines }) => lines.length),
      keepMs: segments.map(({ channel }) => channel.keepFor!),
      payloads,
      tells: true,
    };
    const options = { timeoutMs: timeoutFor(payloads.length) };
    const sentAt = performance.now();
    let reply;
    do reply = await this.database.call(appendMessages, args, options);
    while (reply === true);
    this.readClock(reply.nowMicros, sentAt);
    this.lastId = toId(reply.idAfter);
    const idBefore = toId(reply.idBefore);
    return writes.map(() => idBefore);
  }

  /** A reading is behind by its reply's delay, so the best one counts, until a clock is set back. */
  private readClock(micros: number, sentAt: number): void {
    const now = performance.now();
    const kept = this.clockAheadMicros - (now - this.clockReadAt) * DRIFT_MICROS_PER_MS;
    const isStillTrue = kept <= micros - sentAt * 1000;
    this.clockAheadMicros = Math.max(micros - now * 1000, isStillTrue ? kept : -Infinity);
    this.clockReadAt = now;
  }
}

/** Only neighbours share a segment, so that the order holds across keys too. */
function toSegments(writes: Write[]): { channel: CheckedChannel; lines: string[] }[] {
  const segments: ReturnType<typeof toSegments> = [];
  for (const message of writes) {
    if (!message) continue;
    const { channel, json } = message;
    const last = segments.at(-1);
    const fits =
      last !== undefined &&
      last.channel.key === channel.key &&
      last.channel.keepFor === channel.keepFor &&
      last.lines.length < MAX_SEGMENT_MESSAGES;
    if (fits) last.lines.push(json);
    else segments.push({ channel, lines: [json] });
  }
  return segments;
}
