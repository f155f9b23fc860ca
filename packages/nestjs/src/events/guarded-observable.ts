import { Observable, type Observer, type Operator, Subscriber, type Subscription } from 'rxjs';
import { isThenable } from '@pg-queue/common';

type Report = (thrown: unknown, value?: unknown) => void;

/**
 * An Observable whose subscribers' errors go to `report`, through any `pipe`. RxJS would throw them
 * from a timer, which ends the process. Its own hook for that is global, and so belongs to the app.
 */
export class GuardedObservable<T> extends Observable<T> {
  constructor(
    private readonly inner: Observable<T>,
    private readonly report: Report,
  ) {
    super((subscriber) => inner.subscribe(subscriber));
  }

  override lift<R>(operator?: Operator<T, R>): Observable<R> {
    return new GuardedObservable(this.inner.lift(operator), this.report);
  }

  override subscribe(
    given?: Partial<Observer<T>> | ((value: T) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    // An operator's subscriber passes its errors on by itself.
    if (given instanceof Subscriber) return this.inner.subscribe(given);
    const observer = given && typeof given === 'object' ? given : { next: given, error, complete };
    return this.inner.subscribe({
      next: (value) => this.guard(() => observer.next?.(value), value),
      error: (thrown) => this.guard(() => (observer.error ?? this.report).call(observer, thrown)),
      complete: () => this.guard(() => observer.complete?.()),
    });
  }

  private guard(call: () => unknown, value?: T): void {
    try {
      const returned = call();
      if (isThenable(returned)) returned.then(undefined, (thrown) => this.report(thrown, value));
    } catch (thrown) {
      this.report(thrown, value);
    }
  }
}
