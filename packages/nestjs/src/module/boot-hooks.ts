import type { ModulesContainer } from '@nestjs/core';
import { clearTimeout, MAX_TIMER_MS, setTimeout } from '@pg-queue/common';

const BOOT_HOOKS = ['onModuleInit', 'onApplicationBootstrap'];

/**
 * Keeps the process alive while one of the app's boot hooks runs, since it may be waiting only for a
 * notification. The listener's socket cannot do this: it would outlive a failed boot, of which Nest
 * tells no provider.
 */
export function keepAliveDuringBootHooks(modules: ModulesContainer): void {
  const timers: NodeJS.Timeout[] = [];
  const keepingAlive = async (call: () => unknown): Promise<unknown> => {
    const timer = setTimeout(() => undefined, MAX_TIMER_MS);
    timers.push(timer);
    try {
      return await call();
    } catch (error) {
      // The boot has failed, though hooks beside this one may wait on.
      for (const other of timers) clearTimeout(other);
      throw error;
    } finally {
      clearTimeout(timer);
    }
  };
  for (const instance of instancesOf(modules)) {
    for (const hook of BOOT_HOOKS) wrapNextCall(instance, hook, keepingAlive);
  }
}

function instancesOf(modules: ModulesContainer): Set<object> {
  const instances = [...modules.values()]
    .flatMap((module) => [module.providers, module.controllers, module.injectables])
    .flatMap((wrappers) => [...wrappers.values()])
    .flatMap<{ instance: unknown } | undefined>((wrapper) =>
      wrapper.isTransient ? wrapper.getStaticTransientInstances() : [wrapper],
    )
    .map((host) => host?.instance);
  return new Set(instances.filter((one): one is object => typeof one === 'object' && one !== null));
}

/** That call leaves the instance as it was before. */
function wrapNextCall(
  instance: object,
  name: string,
  around: (call: () => unknown) => unknown,
): void {
  const method: unknown = Reflect.get(instance, name);
  if (typeof method !== 'function') return;
  const own = Reflect.getOwnPropertyDescriptor(instance, name);
  const value = (...args: unknown[]): unknown => {
    if (own) Reflect.defineProperty(instance, name, own);
    else Reflect.deleteProperty(instance, name);
    return around(() => Reflect.apply(method, instance, args));
  };
  Reflect.defineProperty(instance, name, { value, configurable: true, writable: true });
}
