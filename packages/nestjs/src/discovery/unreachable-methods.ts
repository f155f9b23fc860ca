import { Injectable, Logger } from '@nestjs/common';
import { LazyModuleLoader, ModulesContainer } from '@nestjs/core';
import { chainOf, type MethodMetadata, PgQueueError } from '@pg-queue/common';
import { MethodExplorer } from './method.explorer.js';
import { isSingleton, prototypeOf, type Wrapper } from './provider-class.js';

type AnyMetadata = MethodMetadata<unknown>;

/** Names the decorated methods that the app holds but that would never be called. */
@Injectable()
export class UnreachableMethods {
  private readonly alreadyStarted = new Set<AnyMetadata>();

  constructor(
    private readonly modules: ModulesContainer,
    private readonly methods: MethodExplorer,
    loader: LazyModuleLoader,
  ) {
    // Nest has no hook for a lazily loaded module.
    const load = loader.load.bind(loader);
    loader.load = (...parameters) => this.checkingNewModules(() => load(...parameters));
  }

  /** Throws for a decorated class that the app makes in a way that hides it from discovery. */
  check(metadata: AnyMetadata): void {
    const modules = [...this.modules.values()];
    const providers = modules.flatMap((module) => [
      ...module.providers.values(),
      ...module.controllers.values(),
    ]);
    const provided = new Set(providers.flatMap((wrapper) => chainOf(prototypeOf(wrapper))));
    const enhancers = modules
      .flatMap((module) => [...module.injectables.values(), ...module.middlewares.values()])
      .flatMap((wrapper) => chainOf(prototypeOf(wrapper)));
    const factories = providers.filter(isScopedFactory);

    for (const prototype of metadata.prototypes) {
      if (provided.has(prototype)) continue;
      const { name } = prototype.constructor;
      const subject = `@${metadata.decorator} on ${name}.${metadata.methodsOf(prototype)[0]}`;
      if (enhancers.includes(prototype)) {
        throw neverCalled(subject, `${name} is not a provider. Add it to a module's providers.`);
      }
      // Only a request can run such a factory, so its source is the one clue to what it makes.
      const maker = factories.find((factory) => wordsOf(factory).includes(name));
      const advice = `Use ${name} as the factory's token, or provide it with useClass.`;
      if (maker) {
        const cause = `the factory of ${tokenOf(maker)} is request-scoped or transient, itself or through a dependency`;
        throw neverCalled(subject, `${cause}. ${advice}`);
      }
      if (factories.length > 0) {
        new Logger('PgQueue').warn(
          `${subject} is not called, as no provider is known to be of that class. Is it made by the ` +
            `scoped factory of ${factories.map(tokenOf).join(' or ')}? ${advice}`,
        );
      }
    }
  }

  /** From here on, loading a module with such a method fails. */
  refuseLazy(metadata: AnyMetadata): void {
    this.alreadyStarted.add(metadata);
  }

  private async checkingNewModules<T>(load: () => Promise<T>): Promise<T> {
    const before = new Set(this.modules.values());
    const loaded = await load();
    const added = [...this.modules.values()].filter((module) => !before.has(module));
    for (const metadata of this.alreadyStarted) {
      const [late] = this.methods.find(metadata, added);
      if (!late) continue;
      const cause = 'its module was loaded lazily. Import the module at boot.';
      throw neverCalled(`@${metadata.decorator} on ${late.label}`, cause);
    }
    return loaded;
  }
}

/** Nest's own REQUEST and INQUIRER are scoped factories too, and make nothing. */
function isScopedFactory(wrapper: Wrapper): boolean {
  const isNests = wrapper.host?.name === 'InternalCoreModule';
  return wrapper.isFactory && !wrapper.isAlias && !isNests && !isSingleton(wrapper);
}

function wordsOf(factory: Wrapper): string[] {
  return String(factory.metatype).match(/[\w$]+/g) ?? [];
}

function tokenOf({ token }: Wrapper): string {
  return typeof token === 'function' ? token.name : String(token);
}

function neverCalled(subject: string, cause: string): PgQueueError {
  return new PgQueueError('INVALID_OPTION', `${subject} would never be called: ${cause}`);
}
