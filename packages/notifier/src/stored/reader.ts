import { setImmediate as nextTurn } from 'node:timers/promises';
import { type CheckedChannel, gap, type GapReason } from '../channels/channel.js';
import type { Subscriber } from '../subscriptions/subscriber.js';
import { FIRST_ID, idAt, indexOf, type Page, type Segment, stampOf } from './message-store.js';

/** A reader that is further behind than this lets go of what waits, and reads it again later. */
const MAX_WAITING_WEIGHT = 1024 * 1024;
const SEGMENT_WEIGHT = 200;

const weightOf = ({ payloads }: Segment): number => SEGMENT_WEIGHT + (payloads?.length ?? 0);

/**
 * One subscriber's place in a stored channel. While it keeps up, it is offered what its process has
 * read for all subscribers. Otherwise it reads pages for itself, as fast as its handler takes them.
 */
export class Reader {
  isStopped = false;
  /** The id of the last event that was handed on. */
  private cursor = FIRST_ID;
  private waiting: Segment[] = [];
  private waitingWeight = 0;
  private mustRead = false;
  /** A gap is held back until the next message or the end, so that neighbouring ones become one. */
  private gapReason?: GapReason;
  private isStarted = false;
  private isWorking = false;
  private work: Promise<void> = Promise.resolve();

  constructor(
    readonly channel: CheckedChannel,
    readonly subscriber: Subscriber,
    /** It tries until it has a page, and gives nothing if the reader has stopped. */
    private readonly read: (after: string) => Promise<Page | undefined>,
  ) {}

  /** `page` holds what follows `id`. A subscriber that has asked for another id is owed a gap. */
  start(id: string, page?: Page, asked = id): void {
    this.cursor = asked;
    this.skipTo(id);
    this.isStarted = true;
    this.goOn(page);
  }

  offer(segment: Segment): void {
    if (this.mustRead) return;
    if (this.waitingWeight > MAX_WAITING_WEIGHT) return this.readAgain();
    this.waiting.push(segment);
    this.waitingWeight += weightOf(segment);
    this.goOn();
  }

  readAgain(): void {
    this.waiting = [];
    this.waitingWeight = 0;
    this.mustRead = true;
    this.goOn();
  }

  async idle(): Promise<void> {
    while (this.isWorking) await this.work;
    await this.subscriber.idle();
  }

  stop(): void {
    this.isStopped = true;
    this.waiting = [];
  }

  private goOn(page?: Page): void {
    if (this.isWorking || !this.isStarted) return;
    this.isWorking = true;
    this.work = this.catchUp(page);
  }

  /** It awaits only when it must, so quick handlers of several keys are called in the channel's order. */
  private async catchUp(page?: Page): Promise<void> {
    // The caller of `subscribe` gets its subscription first, as the handler may want to end it.
    if (page?.segments.some(({ lastId }) => lastId > this.cursor)) await nextTurn();
    if (page) await this.handOnPage(page);
    while (!this.isStopped) {
      if (this.mustRead) {
        this.mustRead = false;
        const next = await this.read(this.cursor);
        if (next) await this.handOnPage(next);
        continue;
      }
      const segment = this.waiting.shift();
      if (!segment) {
        if (!this.gapReason) break;
        await this.reportGap();
        continue;
      }
      this.waitingWeight -= weightOf(segment);
      if (segment.lastId <= this.cursor) continue;
      // Offers have no hole. So a key that has no past, since all of it was pruned, lacks nothing.
      if (segment.previousId !== this.cursor && segment.previousId !== FIRST_ID) this.readAgain();
      else {
        const rest = this.handOn(segment, 0);
        if (rest) await rest;
      }
    }
    this.isWorking = false;
  }

  private async handOnPage(page: Page): Promise<void> {
    if (page.hasMore) this.readAgain();
    if (page.segments.length === 0) this.skipTo(FIRST_ID);
    for (const segment of page.segments) {
      const { lastId, previousId } = segment;
      if (lastId <= this.cursor) this.skipTo(lastId);
      else if (stampOf(lastId) === stampOf(this.cursor)) {
        await this.handOn(segment, indexOf(this.cursor) + 1);
      } else {
        this.skipTo(previousId);
        await this.handOn(segment, 0);
      }
    }
  }

  /** Moves to where the store goes on. If that is behind us, it has lost what we have seen. */
  private skipTo(id: string): void {
    if (id === this.cursor) return;
    this.gapReason ??= id < this.cursor && id !== FIRST_ID ? 'lost' : 'expired';
    this.cursor = id;
  }

  /** Gives a promise only if the handler has made it wait. */
  private handOn({ lastId, payloads }: Segment, from: number): Promise<void> | undefined {
    if (payloads === null) return void this.skipTo(lastId);
    const stamp = stampOf(lastId);
    const lines = payloads.split('\n');
    let next = this.gapReason ? from : this.pushWhileFree(stamp, lines, from);
    if (next === lines.length) return void (this.cursor = lastId);
    return (async () => {
      await this.reportGap();
      while (next < lines.length && !this.isStopped) {
        await this.subscriber.free();
        next = this.pushWhileFree(stamp, lines, next);
      }
      this.cursor = lastId;
    })();
  }

  private pushWhileFree(stamp: string, lines: string[], from: number): number {
    const { subscriber } = this;
    const channel = this.channel.name;
    let index = from;
    for (; index < lines.length && subscriber.isFree; index++) {
      subscriber.push({ type: 'message', channel, payload: lines[index]!, id: idAt(stamp, index) });
    }
    return index;
  }

  private async reportGap(): Promise<void> {
    const reason = this.gapReason;
    if (!reason) return;
    await this.subscriber.free();
    this.gapReason = undefined;
    this.subscriber.push(gap(this.channel.name, reason, this.cursor));
  }

  /** For a test, which plays a gap. */
  fakeGap(reason: GapReason): void {
    this.gapReason = reason;
    this.goOn();
  }
}
