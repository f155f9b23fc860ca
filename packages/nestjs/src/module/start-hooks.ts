import type { ModulesContainer } from '@nestjs/core';

const START_HOOKS = ['onModuleInit', 'onApplicationBootstrap'] as const;

type Hooked = Partial<Record<(typeof START_HOOKS)[number], () => unknown>>;
type Guard = (hook: () => unknown) => Promise<unknown>;

/**
 * Passes the next call of each of the app's start hooks through `guard`. When one of them throws,
 * Nest calls no further hook and tells no module, so there is no other way to learn of it.
 */
export function guardStartHooks(modules: ModulesContainer, guard: Guard): void {
  for (const instance of hookReceivers(modules)) {
    for (const name of START_HOOKS) {
      const hook = instance[name];
      if (typeof hook !== 'function') continue;
      const own = Object.getOwnPropertyDescriptor(instance, name);
      const value = (): Promise<unknown> => {
        if (own) Object.defineProperty(instance, name, own);
        else delete instance[name];
        return guard(() => hook.call(instance));
      };
      // Unlike an assignment, this leaves a frozen object as it is, without throwing.
      Reflect.defineProperty(instance, name, { value, configurable: true, writable: true });
    }
  }
}

/** Each instance on which Nest calls hooks, once. */
function hookReceivers(modules: ModulesContainer): Set<Hooked> {
  const instances = [...modules.values()]
    .flatMap((module) => [
      module.providers,
      module.controllers,
      module.injectables,
      module.middlewares,
    ])
    .flatMap((wrappers) => [...wrappers.values()])
    .filter((wrapper) => wrapper.isDependencyTreeStatic())
    .flatMap((wrapper) => (wrapper.isTransient ? wrapper.getStaticTransientInstances() : wrapper))
    .map((holder) => holder?.instance as Hooked | null | undefined)
    .filter((instance) => instance != null);
  return new Set(instances);
}
