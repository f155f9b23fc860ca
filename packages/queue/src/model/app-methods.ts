import type { MethodMetadata } from '@pg-queue/common';
import type { QueueDefinition } from './queue-definition.js';

/** A decorated method of one of the app's classes. */
export interface FoundMethod<Entry> {
  /** What its decorator recorded. */
  entry: Entry;
  /** As in `Mail.send`. */
  label: string;
  /** Calls it directly: the app's HTTP guards, interceptors and filters do not apply. */
  call: (...args: unknown[]) => unknown;
}

/** The app's decorated methods that belong to one module. The framework finds them. */
export interface AppMethods {
  /** For a decorator that names its module itself. */
  find<Entry extends { module: string }>(metadata: MethodMetadata<Entry>): FoundMethod<Entry>[];
  /** For a decorator that stands beside one `@JobHandler`, whose queue and module it shares. */
  besideHandler<Entry>(
    metadata: MethodMetadata<Entry>,
  ): (FoundMethod<Entry> & { queue: QueueDefinition })[];
}
