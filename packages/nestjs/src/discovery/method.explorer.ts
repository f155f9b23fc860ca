import { Injectable } from '@nestjs/common';
import { ModuleRef, ModulesContainer } from '@nestjs/core';
import { type MethodMetadata, PgQueueError } from '@pg-queue/common';
import type { FoundMethod } from '@pg-queue/queue';
import { type Call, EnhancedMethod } from './enhanced-method.js';
import { EnhancerInstances } from './enhancer-instances.js';
import { lastValueOf } from './last-value.js';
import { ModuleNames } from './module-names.js';
import { isSingleton, prototypeOf, type Wrapper } from './provider-class.js';
import { enterRequest } from './request-context.js';

type Instance = Record<string, (...args: unknown[]) => unknown>;
type Caller = FoundMethod<unknown>['call'];

/** A decorated method of a provider or controller. */
export interface ProvidedMethod<Entry> extends FoundMethod<Entry> {
  /** What another decorator recorded on the same method. */
  read<Other>(metadata: MethodMetadata<Other>): Other[];
  /** Gives a `call` for a method that handles jobs, which goes through the enhancers on it. */
  jobCaller(): Caller;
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
            jobCaller: () => this.jobCallerOf(wrapper, prototype, method),
            read: (other) => other.read(prototype, method),
          });
        }
      }
    }
    return found;
  }

  private callerOf(wrapper: Wrapper, method: string): Caller {
    if (isSingleton(wrapper)) {
      const instance = wrapper.instance as Instance;
      return (...args) => call(instance, method, args);
    }
    const hostRef = this.hostRefOf(wrapper);
    return async (...args) => {
      const isDurable = wrapper.isDependencyTreeDurable();
      const contextId = enterRequest(args[0] as object, hostRef, isDurable);
      const instance = await hostRef.resolve<Instance>(wrapper.token, contextId);
      return call(instance, method, args);
    };
  }

  private jobCallerOf(wrapper: Wrapper, prototype: object, method: string): Caller {
    const enhanced = EnhancedMethod.of(prototype, method);
    if (!enhanced) return this.callerOf(wrapper, method);
    const hostRef = this.hostRefOf(wrapper);
    const enhancers = new EnhancerInstances(enhanced.enhancers, wrapper.host, hostRef);
    const singleton = isSingleton(wrapper) ? (wrapper.instance as Instance) : undefined;
    const through = (instance: Instance, instances: Call['instances'], args: unknown[]): unknown =>
      enhanced.call({
        instance,
        args,
        instances,
        invoke: (given) => call(instance, method, given),
      });
    const resolving: Caller = async (...args) => {
      const contextId =
        singleton && !enhancers.isScoped
          ? undefined
          : enterRequest(args[0] as object, hostRef, wrapper.isDependencyTreeDurable());
      const instance = singleton ?? (await hostRef.resolve<Instance>(wrapper.token, contextId));
      return through(instance, await enhancers.get(contextId), args);
    };
    return (...args) =>
      singleton && enhancers.known ? through(singleton, enhancers.known, args) : resolving(...args);
  }

  /** The module's own ModuleRef resolves a token there, even if another module uses it too. */
  private hostRefOf(wrapper: Wrapper): ModuleRef {
    return wrapper.host?.getProviderByKey<ModuleRef>(ModuleRef).instance ?? this.moduleRef;
  }
}

function call(instance: Instance, method: string, args: unknown[]): unknown {
  return lastValueOf((instance[method] as Instance[string])(...args));
}
