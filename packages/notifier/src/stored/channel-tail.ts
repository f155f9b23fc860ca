import {
  clearTimeout,
  hasCode,
  type Logger,
  RetryLog,
  type Semaphore,
  setTimeout,
} from '@pg-queue/common';
import { ByKey } from '../subscriptions/by-key.js';
import { END_ID, FIRST_ID, type MessageStore, type Page } from './message-store.js';
import type { Reader } from './reader.js';

export interface TailWiring {
  store: MessageStore;
  logger: Logger;
  /** Bounds the reads for single subscribers, so that a crowd that resumes leaves the app its pool. */
  ownReads: Semaphore;
}

/** Where a reader starts: after an id, with what is sent from now on, or with what is sent once it is ready. */
export type Start = { after?: string; isFromNow?: boolean };

export function lastIdOf({ segments }: Page): string {
  return segments.at(-1)?.lastId ?? FIRST_ID;
}

/** Reads what is added to one stored channel, once for the whole process, and offers it to its readers. */
export class ChannelTail {
  readonly readers = new ByKey<Reader>();
  /** Resolves once every later message will be offered. */
  readonly started: Promise<void>;
  private readonly failures: RetryLog;
  private cursor = FIRST_ID;
  /** The furthest id that a reader has read for itself. */
  private furthest = FIRST_ID;
  private round: Promise<void>;
  private nextRound?: Promise<void>;
  private poll?: NodeJS.Timeout;
  private isStopped = false;

  constructor(
    private readonly name: string,
    private readonly wiring: TailWiring,
  ) {
    this.failures = new RetryLog(`Reading channel "${name}"`, wiring.logger);
    this.started = this.persist(() => wiring.store.readChannel(name, END_ID), {
      mayFail: true,
    }).then((page) => {
      if (page) this.cursor = lastIdOf(page);
      this.schedulePoll();
    });
    this.round = this.started.catch(() => this.stop());
  }

  /** Resolves when all that is stored by now has been offered. Calls during a round share the next. */
  refresh(): Promise<void> {
    return (this.nextRound ??= this.round =
      this.round.then(() => {
        this.nextRound = undefined;
        return this.readToEnd();
      }));
  }

  /** A page of one key, for a reader that is behind. */
  async readFor(reader: Reader, after: string): Promise<Page | undefined> {
    return this.persist(() => this.readKey(reader, after), { reader });
  }

  /** Gives a reader its place, from which it misses nothing, and resolves to the id of that place. */
  async place(reader: Reader, { after, isFromNow }: Start): Promise<string> {
    const { store } = this.wiring;
    const attempt = <T>(work: () => Promise<T>): Promise<T | undefined> =>
      this.persist(work, { reader, mayFail: true });
    const read = async (from: string): Promise<Page> =>
      (await attempt(() => this.readKey(reader, from))) ?? { segments: [], hasMore: false };
    const findNow = store.markNow(this.name);
    const findEnd = (): Promise<string> => store.settle(this.name).then(() => END_ID);

    if (after !== undefined) {
      await this.started;
      const page = await read(after);
      if (lastIdOf(page) >= after) {
        reader.start(after, page);
        return after;
      }
      // The store has no such id. So the reader gets a gap, and goes on like one that has just come.
    }
    const find = isFromNow || after !== undefined ? findNow : findEnd;
    const [from = END_ID] = await Promise.all([attempt(find), this.started]);
    const page = await read(from);
    const [first] = page.segments;
    const hasNews = first !== undefined && first.lastId > from;
    const id = hasNews ? first.previousId : lastIdOf(page);
    reader.start(id, page, after);
    // Then other keys' readers have also been given what came before this one's messages.
    if (hasNews) await this.refresh();
    return id;
  }

  /** For a test, whose store has been emptied. */
  rewind(): void {
    this.cursor = this.furthest = FIRST_ID;
    for (const reader of this.readers.all) reader.start(FIRST_ID);
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.poll);
  }

  private async readKey(reader: Reader, after: string): Promise<Page | undefined> {
    const leave = await this.wiring.ownReads.enter();
    try {
      if (reader.isStopped) return undefined;
      const page = await this.wiring.store.readKey(reader.channel, after);
      if (lastIdOf(page) > this.furthest) this.furthest = lastIdOf(page);
      return page;
    } finally {
      leave();
    }
  }

  /**
   * If a segment that this process has seen is gone, or one that it has not seen, every reader
   * checks its own key. Messages have then expired, or a failover has lost them.
   */
  private async readToEnd(): Promise<void> {
    let expected = this.furthest > this.cursor ? this.furthest : undefined;
    this.furthest = FIRST_ID;
    for (let hasMore = true; hasMore;) {
      const page = await this.persist(() => this.wiring.store.readChannel(this.name, this.cursor));
      if (!page) return;
      if (lastIdOf(page) < this.cursor) this.restartAt(lastIdOf(page));
      for (const segment of page.segments) {
        if (segment.lastId === this.cursor) continue;
        if (segment.lastId === expected) expected = undefined;
        if (segment.previousInChannel !== this.cursor) this.restartAt(segment.previousInChannel);
        this.cursor = segment.lastId;
        for (const reader of this.readers.of(segment.key)) reader.offer(segment);
      }
      hasMore = page.hasMore;
    }
    if (expected) this.restartAt(this.cursor);
    this.schedulePoll();
  }

  private restartAt(id: string): void {
    this.cursor = id;
    for (const reader of this.readers.all) reader.readAgain();
  }

  /** It finds what no signal announced, and the messages of a process that died right after its commit. */
  private schedulePoll(): void {
    clearTimeout(this.poll);
    if (this.isStopped) return;
    const { store } = this.wiring;
    this.poll = setTimeout(() => {
      store.settle(this.name).catch(() => undefined);
      void this.refresh();
    }, store.pollMs).unref();
  }

  /** Tries until it works or nobody wants it. With `mayFail`, an error that waiting cannot mend ends it. */
  private persist<T>(
    read: () => Promise<T>,
    { reader, mayFail = false }: { reader?: Reader; mayFail?: boolean } = {},
  ): Promise<T | undefined> {
    return this.failures.persist(
      read,
      () => !this.isStopped && !reader?.isStopped,
      (error) => mayFail && (hasCode(error, 'SCHEMA_MISMATCH') || hasCode(error, 'DATABASE_ERROR')),
    );
  }
}
