import { Logger, type Type } from '@nestjs/common';
import {
  type ContextId,
  ContextIdFactory,
  type DiscoveryService,
  INQUIRER,
  ModuleRef,
  REQUEST,
} from '@nestjs/core';
import { PgQueueError } from '@pg-queue/common';

/** Nest's record of one provider, controller, enhancer or middleware. */
type FullWrapper = ReturnType<DiscoveryService['getProviders']>[number];
type Host = Partial<NonNullable<FullWrapper['host']>>;
/** Nest documents only these members. The rest are read as if they might be gone. */
export type Wrapper = Pick<FullWrapper, 'token' | 'metatype' | 'instance'> &
  Partial<Omit<FullWrapper, 'host'>> & { host?: Host };

const LOST = {
  isDependencyTreeStatic: 'each call of a handler looks its provider up anew',
  isTransient: 'each call of a handler looks its provider up anew',
  isDependencyTreeDurable: "a durable handler's REQUEST is its job, and not its tenant",
  isAlias: 'a request-scoped handler that has an alias counts as two',
  isFactory: 'the handlers that request-scoped factories make are not found',
  getProviderByKey: 'a token that two modules provide may be looked up in the wrong one',
  injectables: "a handler's guards and the like are made anew, and never request-scoped",
  middlewares: 'a decorator on a middleware is not reported',
};

/** Logs what is lost if this Nest's records lack a member that this file reads. */
export function checkWrapper(wrapper: Wrapper): void {
  for (const [member, lost] of Object.entries(LOST)) {
    if (member in wrapper || member in (wrapper.host ?? {})) continue;
    new Logger('PgQueue').error(
      `This version of Nest has no ${member}. Jobs and notifications go on, but ${lost}. Upgrade nestjs-pg-queue.`,
    );
  }
}

/** What is not known to be a singleton is resolved for each call, which is right for every scope. */
export function isSingleton(wrapper: Wrapper): boolean {
  return wrapper.isTransient === false && wrapper.isDependencyTreeStatic?.() === true;
}

/** The prototype of a provider's instances, as far as it can be known at boot. */
export function prototypeOf({ instance, isFactory, token, metatype }: Wrapper): object | null {
  if (typeof instance === 'object' && instance) return Object.getPrototypeOf(instance) as object;
  // A scoped provider has no instance yet. If a factory makes it, its token may name its class.
  const type = isFactory ? token : metatype;
  return typeof type === 'function' ? ((type.prototype as object | undefined) ?? null) : null;
}

/** Nest's own REQUEST and INQUIRER are scoped factories too, and make nothing. */
export function isScopedFactory(wrapper: Wrapper): boolean {
  const isNests = wrapper.token === REQUEST || wrapper.token === INQUIRER;
  return wrapper.isFactory === true && !wrapper.isAlias && !isNests && !isSingleton(wrapper);
}

/** The guards, interceptors, pipes, filters and middleware of these providers' modules. */
export function enhancersBeside(providers: readonly Wrapper[]): Wrapper[] {
  return [...new Set(providers.map(({ host }) => host))]
    .flatMap((host) => [host?.injectables, host?.middlewares])
    .flatMap((wrappers) => [...(wrappers?.values() ?? [])]);
}

/** The instances that one call of a method needs. */
export interface Instances {
  provider: object;
  /** By the class or instance that the decorator was given. */
  enhancers: ReadonlyMap<object, object>;
}

/**
 * Gives a function from a job or an event to the instances for it. If none of them is scoped, they
 * are found once, and from then on given with no promise.
 */
export function instancesFor(
  wrapper: Wrapper,
  enhancers: readonly object[],
  anyModule: ModuleRef,
): (request: object) => Instances | Promise<Instances> {
  // The module's own ModuleRef resolves a token there, even if another module uses it too.
  const ownModule = wrapper.host?.getProviderByKey?.<ModuleRef>(ModuleRef).instance;
  const moduleRef = ownModule ?? anyModule;
  const resolve = (one: Wrapper, contextId?: ContextId): object | Promise<object> =>
    isSingleton(one)
      ? (one.instance as object)
      : moduleRef.resolve<object>(one.token, contextId, { strict: ownModule !== undefined });
  const wrapperOf = (enhancer: object): Wrapper | undefined =>
    wrapper.host?.injectables?.get(enhancer as Type);

  const find = async (contextId?: ContextId): Promise<Instances> => {
    const found = new Map<object, object>();
    for (const enhancer of enhancers) {
      const known = wrapperOf(enhancer);
      if (known) found.set(enhancer, await resolve(known, contextId));
      else if (typeof enhancer !== 'function') found.set(enhancer, enhancer);
      // Nest does not look for the enhancers of a value or of what a factory makes.
      else found.set(enhancer, await moduleRef.create(enhancer as Type<object>, contextId));
    }
    return { provider: await resolve(wrapper, contextId), enhancers: found };
  };

  if ([wrapper, ...enhancers.flatMap((one) => wrapperOf(one) ?? [])].every(isSingleton)) {
    let shared: Instances | Promise<Instances> | undefined;
    return () => (shared ??= find().then((found) => (shared = found)));
  }
  const isDurable = wrapper.isDependencyTreeDurable?.() ?? false;
  const key = contextIdKey();
  return (request) => find(enterRequest(request, key, moduleRef, isDurable));
}

/** The key under which Nest looks for a request's context, seen by giving it a request that tells. */
function contextIdKey(): PropertyKey {
  const telling = new Proxy({}, { get: (_, key) => ({ key }) });
  const { key } = ContextIdFactory.getByRequest(telling, []) as { key?: PropertyKey };
  if (key !== undefined) return key;
  new Logger('PgQueue').error(
    "In this version of Nest, ContextIdFactory.getByRequest(job) gives a new context, and not the job's own. Upgrade nestjs-pg-queue.",
  );
  return Symbol.for('nestjs-pg-queue.context');
}

/**
 * Makes a job or an event a request, as Nest's router does for an HTTP one: the app's
 * `ContextIdStrategy` places it, and `ContextIdFactory.getByRequest` finds its context again.
 */
function enterRequest(
  request: object,
  key: PropertyKey,
  moduleRef: ModuleRef,
  isDurable: boolean,
): ContextId {
  if (key in request) return Reflect.get(request, key) as ContextId;
  const contextId = contextIdOf(request);
  Object.defineProperty(request, key, { value: contextId });
  const { payload } = contextId;
  // A tenant's `id` must not replace the job's.
  const additions = Object.entries(payload ?? {}).filter(([name]) => !(name in request));
  const provided = isDurable ? payload : Object.assign(request, Object.fromEntries(additions));
  moduleRef.registerRequestByContextId(provided, contextId);
  return contextId;
}

/** A strategy that knows only HTTP requests throws, which matters only to a durable provider. */
function contextIdOf(request: object): ContextId {
  try {
    return ContextIdFactory.getByRequest(request, []);
  } catch (cause) {
    const contextId = ContextIdFactory.create();
    contextId.getParent = ({ isTreeDurable }) => {
      if (!isTreeDurable) return contextId;
      throw new PgQueueError(
        'INVALID_STATE',
        "The handler needs a durable provider, but the app's ContextIdStrategy threw. Its attach " +
          'method gets the job or event as the request, and must find the tenant there.',
        { cause },
      );
    };
    return contextId;
  }
}
