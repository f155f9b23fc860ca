/** Beyond this many unread payloads, the rest stay in the database until the client has read on. */
const MOST_UNREAD = 100;

const DONE = { done: true, value: undefined } as const;

/** What an iterator's source calls. */
export interface Sink<Payload> {
  /** Gives a promise if the source should wait for it. */
  push(payload: Payload): Promise<void> | undefined;
  /** The iterator gives what it holds, and then throws this or ends. */
  end(error?: Error): void;
}

/** One GraphQL subscription's payloads. Its source starts with the first `next`, and ends with `signal`. */
export class TriggerIterator<Payload> implements AsyncIterableIterator<Payload>, Sink<Payload> {
  private readonly ending = new AbortController();
  private readonly waitingForPayload: (() => void)[] = [];
  private readonly waitingForRoom: (() => void)[] = [];
  private unread: Payload[] = [];
  private error?: Error;
  private starting?: Promise<void>;

  constructor(
    private readonly start: (sink: Sink<Payload>, signal: AbortSignal) => Promise<unknown>,
  ) {}

  push(payload: Payload): Promise<void> | undefined {
    if (this.ending.signal.aborted) return undefined;
    this.unread.push(payload);
    release(this.waitingForPayload);
    if (this.unread.length < MOST_UNREAD) return undefined;
    return new Promise((resolve) => this.waitingForRoom.push(resolve));
  }

  end(error?: Error): void {
    if (this.ending.signal.aborted) return;
    this.error = error;
    this.ending.abort();
    release(this.waitingForPayload);
    release(this.waitingForRoom);
  }

  async next(): Promise<IteratorResult<Payload>> {
    const { signal } = this.ending;
    if (!signal.aborted) {
      this.starting ??= this.start(this, signal).then(
        () => undefined,
        (error: Error) => this.end(error),
      );
    }
    while (this.unread.length === 0 && !signal.aborted) {
      release(this.waitingForRoom);
      await new Promise<void>((resolve) => this.waitingForPayload.push(resolve));
    }
    if (this.unread.length > 0) return { done: false, value: this.unread.shift()! };
    const { error } = this;
    this.error = undefined;
    if (error) throw error;
    return DONE;
  }

  return(): Promise<IteratorResult<Payload>> {
    this.end();
    this.unread = [];
    this.error = undefined;
    return Promise.resolve(DONE);
  }

  async throw(error: unknown): Promise<never> {
    await this.return();
    throw error;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}

function release(waiting: (() => void)[]): void {
  for (const resolve of waiting.splice(0)) resolve();
}
