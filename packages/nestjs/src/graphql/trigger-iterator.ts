/** Beyond this many unread payloads, the rest stay in the database until the client has read on. */
const MOST_UNREAD = 100;

const DONE = { done: true, value: undefined } as const;

/** What an iterator's source calls. */
export interface Sink<Payload> {
  /** Gives a promise if the source should wait for it. */
  push(payload: Payload, id: string): Promise<void> | undefined;
  /** The iterator gives what it holds, and then throws this or ends. */
  end(error?: Error): void;
}

/** One GraphQL subscription's payloads. Its source starts with the first `next`, and ends with `signal`. */
export class TriggerIterator<Payload> implements AsyncIterableIterator<Payload>, Sink<Payload> {
  private readonly ending = new AbortController();
  private readonly waitingForPayload: (() => void)[] = [];
  private readonly waitingForRoom: (() => void)[] = [];
  private unread: { payload: Payload; id: string }[] = [];
  private error?: Error;
  private starting?: Promise<void>;
  private hasStarted = false;

  constructor(
    private readonly start: (sink: Sink<Payload>, signal: AbortSignal) => Promise<unknown>,
  ) {}

  push(payload: Payload, id: string): Promise<void> | undefined {
    if (this.ending.signal.aborted) return undefined;
    this.unread.push({ payload, id });
    release(this.waitingForPayload);
    if (this.unread.length < MOST_UNREAD || !this.hasStarted) return undefined;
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
        () => this.noteStart(),
        (error: Error) => this.end(error),
      );
    }
    while ((this.unread.length === 0 || !this.hasStarted) && !signal.aborted) {
      release(this.waitingForRoom);
      await new Promise<void>((resolve) => this.waitingForPayload.push(resolve));
    }
    if (this.unread.length > 0) return { done: false, value: this.unread.shift()!.payload };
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

  /** Each trigger has read for itself what was published while it started. */
  private noteStart(): void {
    this.unread.sort((a, b) => (a.id < b.id ? -1 : 1));
    this.hasStarted = true;
    release(this.waitingForPayload);
  }
}

function release(waiting: (() => void)[]): void {
  for (const resolve of waiting.splice(0)) resolve();
}
