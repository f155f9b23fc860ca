type Callback = ((value: never) => unknown) | null | undefined;

/** One `Promise.race` or `Promise.any`. */
interface Race {
  entrants: RaceAwarePromise<unknown>[];
  resolve: (value: unknown) => void;
  reject: Callback;
  /** One that has a single entrant may otherwise be a `Promise.all`. */
  isSure: boolean;
  /** `Promise.any` gives each entrant a `reject` of its own, and goes on after a rejection. */
  isAny: boolean;
}

/** Hears how a promise is used, itself or through those that are chained to it. */
export interface Watcher {
  onWanted(isWanted: boolean): void;
  onRaced(): void;
  /** It has won a race in which no other entrant could be seen, so the losers are plain promises. */
  onLoneWin(): void;
}

const races = new WeakMap<object, Race>();
const ignore = (): void => undefined;
/** Set while a method of `Promise` runs on our behalf, and reads `constructor` without awaiting. */
let isOwnRead = false;

function quietly<T>(call: () => T): T {
  const before = isOwnRead;
  isOwnRead = true;
  try {
    return call();
  } finally {
    isOwnRead = before;
  }
}

/** Whether `Promise.race` or `Promise.any` is the caller of this running method. Only the stack tells. */
function isCalledByRace(method: (...args: never[]) => unknown): boolean {
  const { stackTraceLimit } = Error;
  const trace = { stack: '' };
  Reflect.set(Error, 'stackTraceLimit', 1);
  Error.captureStackTrace(trace, method);
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return /\b(race|any) \(<anonymous>\)/.test(trace.stack);
}

/** Whether that works in this process. */
export function seesLoneRaces(): boolean {
  let isSeen = false;
  const watcher = { onWanted: ignore, onLoneWin: ignore, onRaced: () => (isSeen = true) };
  void Promise.race([new RaceAwarePromise(ignore, watcher)]);
  return isSeen;
}

/**
 * A promise that knows when it has lost every race that it was in, and when it is awaited again.
 *
 * It rests on two things that the language specifies. `await` and the combinators first read a promise's
 * `constructor`. And `Promise.race` and `Promise.any` then pass one and the same `resolve` to the `then` of
 * all their entrants, which `Promise.all` does not. Its rejection is never an unhandled one.
 */
export class RaceAwarePromise<T> extends Promise<T> {
  /** The awaits, open races and chained promises that want its value. */
  #takers = 0;
  #wasTaken = false;
  /** Its `constructor` was read, so the next `then` may be a combinator's. */
  #wasRead = false;
  #races?: Race[];
  readonly #watcher: Watcher;

  static {
    void Object.defineProperty(this.prototype, 'constructor', {
      get(this: RaceAwarePromise<unknown>) {
        if (!isOwnRead && #takers in this) {
          this.#wasRead = true;
          this.#count(1);
        }
        // Any other answer would have the combinators wrap it in a promise of their own.
        return Promise;
      },
    });
  }

  constructor(
    start: (resolve: (value: T | PromiseLike<T>) => void, reject: (error: unknown) => void) => void,
    watcher: Watcher,
  ) {
    super((resolve, reject) =>
      start(resolve, (error) => {
        void this.#chain(undefined, ignore);
        reject(error);
      }),
    );
    this.#watcher = watcher;
  }

  override then<Value = T, Caught = never>(
    resolve?: ((value: T) => Value | PromiseLike<Value>) | null,
    reject?: ((error: unknown) => Caught | PromiseLike<Caught>) | null,
  ): Promise<Value | Caught> {
    const next = this.#chain(resolve, reject) as Promise<Value | Caught>;
    const isCombinator = this.#wasRead && !isOwnRead && resolve?.name === '' && reject;
    this.#wasRead = false;
    if (isCombinator) this.#enter(resolve as Race['resolve'], reject);
    else this.#count(1);
    return new RaceAwarePromise((pass, fail) => void next.then(pass, fail), {
      ...this.#watcher,
      onWanted: (isWanted) => this.#count(isWanted ? 1 : -1),
    });
  }

  override finally(callback?: (() => void) | null): Promise<T> {
    return quietly(() => super.finally(callback));
  }

  /**
   * It is about to be resolved. A plain promise may have won a race of its unseen, and only resolving the race
   * tells: one that is still open reads `then` at once.
   */
  winOpenRaces(): void {
    for (const race of this.#races?.splice(0) ?? []) {
      let isOpen = false;
      const follow = (pass: Callback, fail: Callback): unknown => this.#chain(pass, fail);
      race.resolve(Object.defineProperty({}, 'then', { get: () => ((isOpen = true), follow) }));
      if (!isOpen) this.#end(race);
    }
  }

  #chain(resolve: Callback, reject: Callback): Promise<unknown> {
    return quietly(() => super.then(resolve as never, reject as never));
  }

  #enter(resolve: Race['resolve'], reject: Callback): void {
    const race = races.get(resolve) ?? {
      entrants: [],
      resolve,
      reject,
      isAny: false,
      // eslint-disable-next-line @typescript-eslint/unbound-method -- It is not called.
      isSure: isCalledByRace(this.then),
    };
    races.set(resolve, race);
    race.entrants.push(this);
    race.isAny ||= reject !== race.reject;
    if (race.isSure) {
      (this.#races ??= []).push(race);
      this.#watcher.onRaced();
    }
    const decide = (): void => {
      if (race.isSure && race.entrants.length === 1) this.#watcher.onLoneWin();
      this.#end(race);
    };
    void this.#chain(decide, () => race.isAny || decide());
  }

  #end({ entrants }: Race): void {
    for (const entrant of entrants.splice(0)) entrant.#count(-1);
  }

  #count(change: 1 | -1): void {
    const wasWanted = this.#takers > 0 || !this.#wasTaken;
    this.#takers += change;
    this.#wasTaken = true;
    if (this.#takers > 0 !== wasWanted) this.#watcher.onWanted(!wasWanted);
  }
}
