import { Injectable } from '@nestjs/common';
import { ModuleRef, ModulesContainer } from '@nestjs/core';
import { isObservable, lastValueFrom } from 'rxjs';
import { PgQueueError } from '../../../common/src/index.js';
import { ModuleRegistry } from '../module/module-registry.js';
import type { MethodMetadata } from './method-metadata.js';
import { isSingleton, prototypeOf, type Wrapper } from './provider-class.js';
import { enterRequest } from './request-context.js';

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
    private readonly modules: ModulesContainer,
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

  find<Entry>(
    metadata: MethodMetadata<Entry>,
    modules = [...this.modules.values()],
  ): FoundMethod<Entry>[] {
    const found: FoundMethod<Entry>[] = [];
    const seen = new Set<unknown>();
    const providers = modules.flatMap((module) => [...module.providers.values()]);
    const controllers = modules.flatMap((module) => [...module.controllers.values()]);
    for (const wrapper of [...providers, ...controllers]) {
      const prototype = prototypeOf(wrapper);
      // An alias, or a factory that returns another provider, shows the same instance again.
      const identity: unknown = isSingleton(wrapper) ? wrapper.instance : wrapper;
      if (!prototype || wrapper.isAlias || seen.has(identity)) continue;
      seen.add(identity);
      for (const method of metadata.methodsOf(prototype)) {
        const label = `${prototype.constructor.name}.${method}`;
        if (isSingleton(wrapper) && typeof (identity as Instance)[method] !== 'function') {
          const message = `@${metadata.decorator} is on ${label}, which is not a function.`;
          throw new PgQueueError('INVALID_OPTION', message);
        }
        for (const entry of metadata.read(prototype, method)) {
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
      const isDurable = wrapper.isDependencyTreeDurable();
      const contextId = enterRequest(argument as object, hostRef, isDurable);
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
