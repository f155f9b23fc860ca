import 'reflect-metadata';
import { PgQueueError } from './error.js';

/** Records what a method decorator was given. A method may carry several. */
export class MethodMetadata<Entry> {
  /** Of every class in the process that has such a method, whether or not an app provides it. */
  readonly prototypes = new Set<object>();
  private readonly key: symbol;
  private readonly originalKey = Symbol.for('nestjs-pg-queue.original');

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
    // Decorators that replace the function do so only once all of the method's have run.
    Reflect.defineMetadata(this.originalKey, functionAt(prototype, method), prototype, method);
    this.prototypes.add(prototype);
  }

  /**
   * A class's decorated methods, each with the prototype on which it was decorated. Unlike Nest's
   * scanner, it keeps one that a decorator made a getter, and one that overrides a decorated method.
   */
  methodsOf(prototype: object): { name: string; source: object }[] {
    const chain = chainOf(prototype).filter((link) => link !== Object.prototype);
    const names = new Set(chain.flatMap((link) => Object.getOwnPropertyNames(link)));
    return [...names].flatMap((name) => {
      const source = chain.map((link) => this.sourceOf(link, name)).find(Boolean);
      return source ? { name, source } : [];
    });
  }

  /** What a decorated method is now, and what it was before any decorator wrapped it. */
  versionsOf(source: object, method: string): unknown[] {
    return [Reflect.get(source, method), Reflect.getOwnMetadata(this.originalKey, source, method)];
  }

  /** Those of the nearest class in the chain that has any. */
  read(prototype: object, method: string): Entry[] {
    return (Reflect.getMetadata(this.key, prototype, method) ?? []) as Entry[];
  }

  /** A mixin copies a function from another class, and leaves its metadata there. */
  private sourceOf(link: object, name: string): object | undefined {
    if (Reflect.hasOwnMetadata(this.key, link, name)) return link;
    const copy = functionAt(link, name);
    if (typeof copy !== 'function') return undefined;
    for (const other of this.prototypes) {
      if (functionAt(other, name) === copy && Reflect.hasOwnMetadata(this.key, other, name))
        return other;
    }
    return undefined;
  }
}

/** An own method or getter. The getter is not called. */
function functionAt(prototype: object, name: string | symbol): unknown {
  const own: { value?: unknown; get?: unknown } | undefined = Object.getOwnPropertyDescriptor(
    prototype,
    name,
  );
  return own?.value ?? own?.get;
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
