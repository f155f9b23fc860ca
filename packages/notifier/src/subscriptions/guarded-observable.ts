import { Observable, type Observer, type Operator, Subscriber, type Subscription, tap } from 'rxjs';
import { isThenable } from '@pg-queue/common';

type Callback<T> = ((value: T) => unknown) | null;

/**
 * Reports what the observers of `source` throw or reject with, and an error that they do not handle,
 * each with the value that led to it. RxJS would rethrow these from a timer, which ends the process.
 * It holds through `pipe`.
 */
export function guarded<T>(
  source: Observable<T>,
  report: (error: unknown, value: T | undefined) => void,
): Observable<T> {
  let latest: T | undefined;
  const noted = source.pipe(tap((value) => (latest = value)));
  const reporter =
    (value = latest) =>
    (error: unknown) =>
      report(error, value);
  return new GuardedObservable(reporter, (observer) => noted.subscribe(observer));
}

class GuardedObservable<T> extends Observable<T> {
  constructor(
    /** Called as an observer is, and gives the function that takes that call's failure. */
    private readonly reporter: () => (error: unknown) => void,
    subscribe?: ConstructorParameters<typeof Observable<T>>[0],
  ) {
    super(subscribe);
  }

  /** Every operator makes its result with this. */
  override lift<R>(operator?: Operator<T, R>): Observable<R> {
    return Object.assign(new GuardedObservable<R>(this.reporter), { source: this, operator });
  }

  override subscribe(
    next?: Partial<Observer<T>> | Callback<T>,
    error?: Callback<unknown>,
    complete?: Callback<void>,
  ): Subscription {
    // An operator's own subscriber passes errors down the pipe.
    if (next instanceof Subscriber) return super.subscribe(next);
    const observer = typeof next === 'object' && next ? next : { next, error, complete };
    return super.subscribe({
      next: (value) => this.guard(() => observer.next?.(value)),
      error: (reason) =>
        observer.error ? this.guard(() => observer.error?.(reason)) : this.reporter()(reason),
      complete: () => this.guard(() => observer.complete?.()),
    });
  }

  private guard(call: () => unknown): void {
    const report = this.reporter();
    try {
      const result = call();
      if (isThenable(result)) result.then(undefined, report);
    } catch (error) {
      report(error);
    }
  }
}
