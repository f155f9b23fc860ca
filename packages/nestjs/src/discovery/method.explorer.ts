import { Injectable } from '@nestjs/common';
import { ModuleRef, ModulesContainer } from '@nestjs/core';
import { isObservable, lastValueFrom } from 'rxjs';
import { type MethodMetadata, PgQueueError } from '@pg-queue/common';
import type { FoundMethod } from '@pg-queue/queue';
import { ModuleNames } from './module-names.js';
import { isSingleton, prototypeOf, type Wrapper } from './provider-class.js';
import { enterRequest } from './request-context.js';

type Instance = Record<string, (...args: unknown[]) => unknown>;

/** A decorated method of a provider or controller. */
export interface ProvidedMethod<Entry> extends FoundMethod<Entry> {
  /** What another decorator recorded on the same method. */
  read<Other>(metadata: MethodMetadata<Other>): Other[];
}

/** Finds decorated methods in all of the app's modules. */
@Injectable()
export class MethodExplorer {
  constructor(
    private readonly modules: ModulesContainer,
    private readonly moduleRef: ModuleRef,
    private readonly moduleNames: ModuleNames,
  ) {}

  /** Those of one `PgQueueModule`. A method of a module that the app lacks would never be called. */
  findFor<Entry extends { module: string }>(
    module: string,
    metadata: MethodMetadata<Entry>,
  ): ProvidedMethod<Entry>[] {
    return this.find(metadata).filter(({ entry, label }) => {
      this.moduleNames.assertKnown(entry.module, `@${metadata.decorator} on ${label}`);
      return entry.module === module;
    });
  }

  find<Entry>(
    metadata: MethodMetadata<Entry>,
    modules = [...this.modules.values()],
  ): ProvidedMethod<Entry>[] {
    const found: ProvidedMethod<Entry>[] = [];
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
          found.push({
            entry,
            label,
            call: this.callerOf(wrapper, method),
            read: (other) => other.read(prototype, method),
          });
        }
      }
    }
    return found;
  }

  private callerOf(wrapper: Wrapper, method: string): FoundMethod<unknown>['call'] {
    if (isSingleton(wrapper)) {
      const instance = wrapper.instance as Instance;
      return (...args) => call(instance, method, args);
    }
    // The module's own ModuleRef resolves the token there, even if another module uses it too.
    const hostRef = wrapper.host?.getProviderByKey<ModuleRef>(ModuleRef).instance ?? this.moduleRef;
    return async (...args) => {
      const isDurable = wrapper.isDependencyTreeDurable();
      const contextId = enterRequest(args[0] as object, hostRef, isDurable);
      const instance = await hostRef.resolve<Instance>(wrapper.token, contextId);
      return call(instance, method, args);
    };
  }
}

/** An Observable does its work only once subscribed to, as Nest does for a controller's. */
function call(instance: Instance, method: string, args: unknown[]): unknown {
  const returned = (instance[method] as Instance[string])(...args);
  return isObservable(returned) ? lastValueFrom(returned, { defaultValue: undefined }) : returned;
}
