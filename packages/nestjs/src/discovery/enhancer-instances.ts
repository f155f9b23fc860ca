import type { Type } from '@nestjs/common';
import type { ContextId, ModuleRef } from '@nestjs/core';
import { isSingleton, type Wrapper } from './provider-class.js';

type Instances = ReadonlyMap<object, object>;

/** Finds the instances of a method's enhancers, in the module of the method's provider. */
export class EnhancerInstances {
  /** Whether some are made anew for each job. */
  readonly isScoped: boolean;
  /** Set once they have been found, unless they are scoped. */
  known?: Instances;
  private shared?: Promise<Instances>;

  constructor(
    private readonly enhancers: readonly object[],
    private readonly host: Wrapper['host'],
    private readonly hostRef: ModuleRef,
  ) {
    this.isScoped = enhancers.some((enhancer) => {
      const wrapper = host?.injectables.get(enhancer as Type);
      return wrapper !== undefined && !isSingleton(wrapper);
    });
  }

  get(contextId: ContextId | undefined): Promise<Instances> {
    return this.isScoped ? this.all(contextId) : (this.shared ??= this.all(contextId));
  }

  private async all(contextId: ContextId | undefined): Promise<Instances> {
    const instances = new Map<object, object>();
    for (const enhancer of this.enhancers)
      instances.set(enhancer, await this.one(enhancer, contextId));
    if (!this.isScoped) this.known = instances;
    return instances;
  }

  private async one(enhancer: object, contextId: ContextId | undefined): Promise<object> {
    if (typeof enhancer !== 'function') return enhancer;
    const type = enhancer as Type<object>;
    const wrapper = this.host?.injectables.get(type);
    // Nest does not look for the enhancers of a value or of what a factory makes.
    if (!wrapper) return this.hostRef.create(type, contextId);
    if (isSingleton(wrapper)) return wrapper.instance as object;
    return this.hostRef.resolve(type, contextId);
  }
}
