import { type Observable, Subject, Subscription } from 'rxjs';
import type { Notifier } from '@pg-queue/notifier';
import type { QueueDatabase } from '../calls/queue-database.js';

/** How often to look for work while notifications do not arrive. */
const FAST_POLL_MS = 250;

/** The queue's own notifications. They only make things faster: each has a poll beneath it. */
export class Signals {
  /** The text of each wake-up; see pgqueue.wake. */
  readonly wake$ = new Subject<string>();
  /** Ids of running jobs that were cancelled. */
  readonly cancel$ = new Subject<string[]>();
  /** Ids of running jobs that have an answer to one of their waits. */
  readonly answer$ = new Subject<string[]>();
  /** Signals may have been missed. */
  readonly gap$ = new Subject<void>();
  private readonly wanted = new Map<string, Subject<string>>();
  private readonly subscriptions = new Subscription();

  constructor(
    private readonly notifier: Notifier,
    private readonly database: QueueDatabase,
    private readonly pollInterval: number,
  ) {}

  /** How long a poll beneath these signals should wait. */
  get pollMs(): number {
    const isListening = this.notifier.state === 'listening';
    return isListening ? this.pollInterval : Math.min(this.pollInterval, FAST_POLL_MS);
  }

  /** The text of each signal on one of the schema's channels. Ask for it before the start. */
  on(name: string): Observable<string> {
    const texts = this.wanted.get(name) ?? new Subject();
    this.wanted.set(name, texts);
    return texts;
  }

  async start(): Promise<void> {
    if (this.notifier.state === 'disabled') return;
    await Promise.all(
      Array.from(this.wanted, ([name, texts]) => this.listen(name, (text) => texts.next(text))),
    );
  }

  /** Only for a process with workers: one that only enqueues would hear the whole cluster for nothing. */
  startForWorkers(): void {
    if (this.notifier.state === 'disabled') return;
    const missedSoFar = (): void => this.gap$.next();
    Promise.all([
      this.listen('wake', (text) => this.wake$.next(text)),
      this.listen('cancel', (text) => this.cancel$.next(text.split(','))),
      this.listen('answer', (text) => this.answer$.next(text.split(','))),
    ]).then(missedSoFar, missedSoFar);
  }

  stop(): void {
    this.subscriptions.unsubscribe();
  }

  private listen(name: string, receive: (text: string) => void): Promise<void> {
    const channel = this.database.channel(name);
    this.subscriptions.add(
      this.notifier.listenUntilClosed(channel).subscribe({
        next: (event) => (event.type === 'message' ? receive(event.payload) : this.gap$.next()),
        error: () => this.gap$.next(),
      }),
    );
    return this.notifier.ready(channel);
  }
}
