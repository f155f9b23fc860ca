import 'reflect-metadata';
import { PgQueueError } from './error.js';

/** Records what a method decorator was given. A method may carry several. */
export class MethodMetadata<Entry> {
  /** Of every class in the process that has such a method, whether or not an app provides it. */
  readonly prototypes = new Set<object>();
  private readonly key: symbol;

  constructor(readonly decorator: string) {
    // Shared between the ESM and CommonJS builds.
    this.key = Symbol.for(`nestjs-pg-queue.${decorator}`);
  }

  /** Kept by class and method name, so it survives decorators that replace the function. */
  add(prototype: object, method: string | symbol, entry: Entry): void {
    const hidden = undiscoverable(prototype, method);
    if (hidden) {
      const message = `@${this.decorator} cannot be put on the ${hidden} ${String(method)}.`;
      throw new PgQueueError('INVALID_OPTION', message);
    }
    const entries = (Reflect.getOwnMetadata(this.key, prototype, method) ?? []) as Entry[];
    Reflect.defineMetadata(this.key, [entry, ...entries], prototype, method);
    this.prototypes.add(prototype);
  }

  /** A class's decorated methods. Unlike Nest's scanner, it keeps one that a decorator made a getter. */
  methodsOf(prototype: object): string[] {
    const names = new Set(chainOf(prototype).flatMap((link) => Object.getOwnPropertyNames(link)));
    return [...names].filter((name) => this.read(prototype, name).length > 0);
  }

  /** Those of the nearest class in the chain that has any. */
  read(prototype: object, method: string): Entry[] {
    return (Reflect.getMetadata(this.key, prototype, method) ?? []) as Entry[];
  }
}

/** What kind of member this is, if it is one that a scan of the class's methods would not find. */
function undiscoverable(prototype: object, member: string | symbol): string | undefined {
  if (typeof prototype === 'function') return 'static method';
  if (typeof member === 'symbol') return 'symbol-named method';
  return member in prototype ? undefined : 'property';
}

/** A prototype and those that it inherits from, nearest first. */
export function chainOf(prototype: object | null): object[] {
  return prototype
    ? [prototype, ...chainOf(Object.getPrototypeOf(prototype) as object | null)]
    : [];
}
