import { Injectable } from '@nestjs/common';
import { ContextIdFactory, DiscoveryService, MetadataScanner, ModuleRef } from '@nestjs/core';
import { isObservable, lastValueFrom } from 'rxjs';
import { ModuleRegistry } from '../module/module-registry.js';
import type { MethodMetadata } from './method-metadata.js';

type Wrapper = ReturnType<DiscoveryService['getProviders']>[number];
type Instance = Record<string, (argument: unknown) => unknown>;

/** A decorated method of a provider or controller. */
export interface FoundMethod<Entry> {
  entry: Entry;
  /** As in `Mail.send`. */
  label: string;
  /** Calls it directly: the app's HTTP guards, interceptors and filters do not apply. */
  call: (argument: unknown) => unknown;
}

/** Finds decorated methods in all of the app's modules. */
@Injectable()
export class MethodExplorer {
  constructor(
    private readonly discovery: DiscoveryService,
    private readonly scanner: MetadataScanner,
    private readonly moduleRef: ModuleRef,
    private readonly registry: ModuleRegistry,
  ) {}

  /** Those of one `PgQueueModule`. A method of a module that the app lacks would never be called. */
  findFor<Entry extends { module: string }>(
    module: string,
    metadata: MethodMetadata<Entry>,
  ): FoundMethod<Entry>[] {
    return this.find(metadata).filter(({ entry, label }) => {
      this.registry.assertKnown(entry.module, `@${metadata.decorator} on ${label}`);
      return entry.module === module;
    });
  }

  find<Entry>(metadata: MethodMetadata<Entry>): FoundMethod<Entry>[] {
    const found: FoundMethod<Entry>[] = [];
    const seen = new Set<unknown>();
    for (const wrapper of [...this.discovery.getProviders(), ...this.discovery.getControllers()]) {
      const prototype = prototypeOf(wrapper);
      // An alias, or a factory that returns another provider, shows the same instance again.
      const identity: unknown = isSingleton(wrapper) ? wrapper.instance : wrapper;
      if (!prototype || wrapper.isAlias || seen.has(identity)) continue;
      seen.add(identity);
      for (const method of this.scanner.getAllMethodNames(prototype)) {
        for (const entry of metadata.read(prototype, method)) {
          const label = `${prototype.constructor.name}.${method}`;
          found.push({ entry, label, call: this.callerOf(wrapper, method) });
        }
      }
    }
    return found;
  }

  private callerOf(wrapper: Wrapper, method: string): (argument: unknown) => unknown {
    if (isSingleton(wrapper)) {
      const instance = wrapper.instance as Instance;
      return (argument) => call(instance, method, argument);
    }
    // The module's own ModuleRef resolves the token there, even if another module uses it too.
    const hostRef = wrapper.host?.getProviderByKey<ModuleRef>(ModuleRef).instance ?? this.moduleRef;
    return async (argument) => {
      const contextId = ContextIdFactory.create();
      hostRef.registerRequestByContextId(argument, contextId);
      const instance = await hostRef.resolve<Instance>(wrapper.token, contextId);
      return call(instance, method, argument);
    };
  }
}

/** An Observable does its work only once subscribed to, as Nest does for a controller's. */
function call(instance: Instance, method: string, argument: unknown): unknown {
  const returned = (instance[method] as Instance[string])(argument);
  return isObservable(returned) ? lastValueFrom(returned, { defaultValue: undefined }) : returned;
}

function isSingleton(wrapper: Wrapper): boolean {
  return wrapper.isDependencyTreeStatic() && !wrapper.isTransient;
}

function prototypeOf(wrapper: Wrapper): object | null {
  // A scoped provider has no instance yet. If a factory makes it, its token may name its class.
  const source: unknown = isSingleton(wrapper)
    ? undefined
    : wrapper.inject
      ? wrapper.token
      : wrapper.metatype;
  if (typeof source === 'function') return source.prototype as object | null;
  const instance: unknown = wrapper.instance;
  return typeof instance === 'object' && instance
    ? (Object.getPrototypeOf(instance) as object | null)
    : null;
}
