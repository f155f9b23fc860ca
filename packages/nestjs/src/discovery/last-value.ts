import { isObservable, lastValueFrom } from 'rxjs';

/** An Observable does its work only once subscribed to, as Nest does for a controller's. */
export function lastValueOf(returned: unknown): unknown {
  return isObservable(returned) ? lastValueFrom(returned, { defaultValue: undefined }) : returned;
}
