import { Injectable, Logger, type OnModuleDestroy } from '@nestjs/common';
import { DiscoveryService, ModuleRef } from '@nestjs/core';
import {
  chainOf,
  clearTimeout,
  type MethodMetadata,
  PgQueueError,
  setTimeout,
} from '@pg-queue/common';
import { type ContextType, EnhancedMethod, lastValueOf } from './enhanced-method.js';
import { ModuleNames } from './module-option.js';
import { NestDecorators } from './nest-decorators.js';
import {
  checkWrapper,
  enhancersBeside,
  type Instances,
  instancesFor,
  isScopedFactory,
  isSingleton,
  prototypeOf,
  type Wrapper,
} from './providers.js';

type Caller = (...args: unknown[]) => unknown;
type AnyMetadata = MethodMetadata<unknown>;

const LAZY_CHECK_MS = 10_000;

/** A decorated method of a provider or controller. */
export interface ProvidedMethod<Entry> {
  /** What its decorator recorded. */
  entry: Entry;
  /** As in `Mail.send`. */
  label: string;
  /** What another decorator recorded on the same method. */
  read<Other>(metadata: MethodMetadata<Other>): Other[];
  /** Gives a function that calls the method, through the enhancers on it. */
  caller(type: ContextType): Caller;
}

/** Finds decorated methods in all of the app's modules, and names those that would never be called. */
@Injectable()
export class MethodExplorer implements OnModuleDestroy {
  private readonly logger = new Logger('PgQueue');
  private readonly decorators = new NestDecorators();
  /** For each decorator, the providers that the app had when we last looked for it. */
  private readonly searched = new Map<AnyMetadata, Set<Wrapper>>();
  private lazyTimer?: NodeJS.Timeout;

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly moduleRef: ModuleRef,
    private readonly moduleNames: ModuleNames,
  ) {
    checkWrapper(this.providers().find(({ token }) => token === MethodExplorer)!);
  }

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

  find<Entry>(metadata: MethodMetadata<Entry>): ProvidedMethod<Entry>[] {
    const providers = this.providers();
    if (!this.searched.has(metadata)) this.checkUnprovided(metadata, providers);
    this.searched.set(metadata, new Set(providers));
    // An alias, or a factory that returns another provider, shows the same instance again.
    const seen = new Set<unknown>();
    return providers.flatMap((wrapper) => {
      const prototype = prototypeOf(wrapper);
      const identity: unknown = wrapper.instance ?? wrapper;
      if (!prototype || wrapper.isAlias || seen.has(identity)) return [];
      seen.add(identity);
      // A mixin may have overwritten the prototype's constructor.
      const type =
        wrapper.metatype?.prototype === prototype ? wrapper.metatype : prototype.constructor;
      return metadata.methodsOf(prototype).flatMap(({ name, source }) => {
        const label = `${type.name}.${name}`;
        if (isSingleton(wrapper) && typeof Reflect.get(identity as object, name) !== 'function') {
          const message = `@${metadata.decorator} is on ${label}, which is not a function.`;
          throw new PgQueueError('INVALID_OPTION', message);
        }
        const caller = (context: ContextType): Caller => {
          const versions = metadata.versionsOf(source, name);
          const isController = this.discovery.getControllers().some((one) => one === wrapper);
          const declared = this.decorators.on({
            type,
            prototype,
            source,
            name,
            versions,
            isController,
          });
          return this.callerOf(wrapper, name, new EnhancedMethod(declared, context));
        };
        const read = <Other>(other: MethodMetadata<Other>): Other[] =>
          [prototype, source].map((one) => other.read(one, name)).find(({ length }) => length) ??
          [];
        return read(metadata).map((entry) => ({ entry, label, read, caller }));
      });
    });
  }

  /** Nest has no hook for a lazily loaded module, so this looks for one now and then. */
  watchForLazyModules(): void {
    this.lazyTimer = setTimeout(() => {
      this.reportLazyMethods();
      this.watchForLazyModules();
    }, LAZY_CHECK_MS).unref();
  }

  onModuleDestroy(): void {
    clearTimeout(this.lazyTimer);
    this.reportLazyMethods();
  }

  private providers(): Wrapper[] {
    return [...this.discovery.getProviders(), ...this.discovery.getControllers()];
  }

  private callerOf(wrapper: Wrapper, name: string, method: EnhancedMethod): Caller {
    const invoke = (provider: object, args: unknown[]): unknown =>
      lastValueOf((provider as Record<string, Caller>)[name]!(...args));
    if (method.isPlain && isSingleton(wrapper)) {
      const provider = wrapper.instance as object;
      return (...args) => invoke(provider, args);
    }
    const instancesOf = instancesFor(wrapper, method.enhancers, this.moduleRef);
    return (...args) => {
      const call = ({ provider, enhancers }: Instances): unknown =>
        method.isPlain
          ? invoke(provider, args)
          : method.call({ provider, enhancers, args, invoke: (given) => invoke(provider, given) });
      const instances = instancesOf(args[0] as object);
      return instances instanceof Promise ? instances.then(call) : call(instances);
    };
  }

  /** A decorated class that is no provider is usually another app's, unless this one makes it some other way. */
  private checkUnprovided(metadata: AnyMetadata, providers: readonly Wrapper[]): void {
    const sourcesIn = (wrappers: readonly Wrapper[]): object[] =>
      wrappers.map(prototypeOf).flatMap((prototype) => {
        const methods = prototype ? metadata.methodsOf(prototype) : [];
        return [...chainOf(prototype), ...methods.map(({ source }) => source)];
      });
    const provided = new Set(sourcesIn(providers));
    const enhancers = sourcesIn(enhancersBeside(providers));
    const factories = providers
      .filter(isScopedFactory)
      .map(({ token }) => (typeof token === 'function' ? token.name : String(token)));

    for (const prototype of metadata.prototypes) {
      if (provided.has(prototype)) continue;
      const { name } = prototype.constructor;
      const subject = `@${metadata.decorator} on ${name}.${metadata.methodsOf(prototype)[0]?.name}`;
      if (enhancers.includes(prototype)) {
        const message = `${subject} would never be called: ${name} is not a provider. Add it to a module's providers.`;
        throw new PgQueueError('INVALID_OPTION', message);
      }
      if (factories.length === 0) continue;
      this.logger.warn(
        `${subject} is not called, as no provider is known to be of that class. Is it made by the scoped ` +
          `factory of ${factories.join(' or ')}? Use ${name} as the factory's token, or provide it with useClass.`,
      );
    }
  }

  private reportLazyMethods(): void {
    const providers = this.providers();
    for (const [metadata, known] of this.searched) {
      for (const wrapper of providers) {
        const prototype = known.has(wrapper) ? null : prototypeOf(wrapper);
        // A factory of a module that is still loading has made nothing yet, and is looked at again.
        if (!prototype) continue;
        known.add(wrapper);
        for (const { name } of metadata.methodsOf(prototype)) {
          this.logger.error(
            `@${metadata.decorator} on ${prototype.constructor.name}.${name} is never called: its module was loaded lazily. Import the module at boot.`,
          );
        }
      }
    }
  }
}
