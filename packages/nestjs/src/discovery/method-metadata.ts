import 'reflect-metadata';
import { PgQueueError } from '../../../common/src/index.js';

/** Records what a method decorator was given. A method may carry several. */
export class MethodMetadata<Entry> {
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
