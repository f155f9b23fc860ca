import { Injectable, Logger, Module, type Type } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';

/** Where one of our modules stands among the app's at the start. Shutdown goes the other way. */
const PLACES = ['first', 'global', 'last'] as const;
export type Place = (typeof PLACES)[number];

/** What the app loses when a hook is not called in that order. */
const LOST = {
  onModuleInit: "@OnNotify methods and topics may miss what the app's own onModuleInit hooks send",
  onApplicationBootstrap: "jobs may start before the app's own onApplicationBootstrap hooks end",
  onModuleDestroy: "the app's providers may be destroyed while jobs still run",
  onApplicationShutdown: "the DataSource may close before this process's last outcomes are stored",
};
type Hook = keyof typeof LOST;

/** Told of each hook at each place, in whatever order Nest calls them. */
export type HookListener = Record<Hook, (signal?: string) => Promise<void>>;

/** Puts one of our modules before all of the app's and one after, and checks that Nest obeys. */
@Injectable()
export class HookOrder {
  listener?: HookListener;
  private readonly reached = new Map<Hook, Place[]>();
  private readonly outOfOrder = new Set<Hook>();

  constructor(private readonly modules: ModulesContainer) {}

  /**
   * No choice of imports puts a module before all global ones or after the root, so this sets the
   * fields by which Nest sorts them. Call it from a constructor, before any hook.
   */
  place(type: Type, place: 'first' | 'last'): void {
    const rank = place === 'first' ? Infinity : -1;
    for (const module of this.modules.values()) {
      if (module.metatype !== type) continue;
      // Nest may assign them later, which must change nothing.
      for (const field of ['hooksPriority', 'distance'])
        Reflect.defineProperty(module, field, { get: () => rank, set: () => undefined });
    }
  }

  hasReached(hook: Hook, place: Place): boolean {
    return this.reached.get(hook)?.includes(place) ?? false;
  }

  async reach(hook: Hook, place: Place, signal?: string): Promise<void> {
    // An app may be initialized or closed twice, and may have several global modules of ours.
    if (!this.hasReached(hook, place)) this.note(hook, place);
    await this.listener?.[hook](signal);
  }

  private note(hook: Hook, place: Place): void {
    const earlier = this.reached.get(hook) ?? [];
    this.reached.set(hook, [...earlier, place]);
    const isStart = hook === 'onModuleInit' || hook === 'onApplicationBootstrap';
    const order = isStart ? PLACES : PLACES.toReversed();
    const isLate = earlier.some((other) => order.indexOf(other) > order.indexOf(place));
    if (!isLate || this.outOfOrder.has(hook)) return;
    this.outOfOrder.add(hook);
    new Logger('PgQueue').error(
      `This version of Nest calls ${hook} in an order that nestjs-pg-queue does not know. Jobs ` +
        `and notifications go on, but ${LOST[hook]}. Upgrade nestjs-pg-queue, or go back to the Nest that you had.`,
    );
  }
}

/** A module class that reports its hooks. */
export class PlacedModule {
  constructor(
    private readonly order: HookOrder,
    private readonly place: Place,
  ) {
    if (place !== 'global') order.place(this.constructor as Type, place);
  }

  onModuleInit(): Promise<void> {
    return this.order.reach('onModuleInit', this.place);
  }

  onApplicationBootstrap(): Promise<void> {
    return this.order.reach('onApplicationBootstrap', this.place);
  }

  onModuleDestroy(): Promise<void> {
    return this.order.reach('onModuleDestroy', this.place);
  }

  onApplicationShutdown(signal?: string): Promise<void> {
    return this.order.reach('onApplicationShutdown', this.place, signal);
  }
}

/** The first module imports this one. So a Nest that ignores our places starts it earlier, which shows. */
@Module({ providers: [HookOrder], exports: [HookOrder] })
export class PgQueueLastModule extends PlacedModule {
  constructor(order: HookOrder) {
    super(order, 'last');
  }
}
