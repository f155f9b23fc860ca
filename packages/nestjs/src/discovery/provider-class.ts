import type { DiscoveryService } from '@nestjs/core';

/** Nest's record of one provider, controller, enhancer or middleware. */
export type Wrapper = ReturnType<DiscoveryService['getProviders']>[number];

export function isSingleton(wrapper: Wrapper): boolean {
  return wrapper.isDependencyTreeStatic() && !wrapper.isTransient;
}

/** The prototype of a provider's instances, as far as it can be known at boot. */
export function prototypeOf(wrapper: Wrapper): object | null {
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
