import { createHash } from 'node:crypto';
import type { Declaration } from '../model/declaration.js';
import { declarationOf, type Handler, kindsOf, queueSettings } from '../model/handler.js';
import { Claimer, type ClaimerDependencies, type Roster } from './claim/claimer.js';
import type { RunContext } from './worker/run.js';
import { Runner } from './worker/runner.js';

/** One process's worker for one queue: the claimer and the slots that its handlers share. */
export class QueueWorker {
  readonly runner = new Runner();
  readonly claimer: Claimer;
  /** Unset while it has no handler. The claimer gets it once the database has its declaration. */
  roster?: Roster & { declaration: Declaration };
  /** Its handlers, and those that have stopped but whose jobs have not all ended. */
  users = 0;
  private readonly contexts = new Map<Handler, RunContext>();
  private concurrency?: number;

  constructor(
    readonly queue: string,
    deps: ClaimerDependencies,
  ) {
    this.claimer = new Claimer(queue, this.runner, deps);
  }

  /** It throws, and changes nothing, if the handler does not fit beside the others. */
  add(handler: Handler, context: RunContext): void {
    queueSettings([...this.contexts.keys(), handler]);
    this.contexts.set(handler, context);
    this.users++;
    this.arrange();
  }

  remove(handler: Handler): void {
    this.contexts.get(handler)!.isStopped = true;
    this.contexts.delete(handler);
    this.arrange();
    this.runner.dropAborted();
  }

  /** It holds for as long as the queue has any handler. */
  setConcurrency(concurrency: number): void {
    this.concurrency = concurrency;
    this.runner.configure({ concurrency, batch: this.roster?.options.batch });
  }

  private arrange(): void {
    this.claimer.dropRoster();
    const handlers = [...this.contexts.keys()];
    if (handlers.length === 0) return (this.roster = this.concurrency = undefined);

    const shared = queueSettings(handlers);
    const { kinds, byKind } = kindsOf(handlers, shared);
    const names = kinds && createHash('sha256').update(Object.keys(kinds).sort().join('\0'));
    this.roster = {
      ...{ kinds, byKind },
      handlers: new Map(Array.from(this.contexts, ([{ kind = '' }, context]) => [kind, context])),
      options: shared,
      offer: names ? `${this.queue} ${names.digest('base64').slice(0, 8)}` : this.queue,
      declaration: declarationOf(handlers, shared),
    };
    this.runner.configure({ ...shared, concurrency: this.concurrency ?? shared.concurrency });
  }
}
