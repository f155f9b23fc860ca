import { constants } from 'node:os';
import { type BeforeApplicationShutdown, Injectable, Logger } from '@nestjs/common';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { ClsTransactions } from '../layers/cls-transactions.js';
import { HookOrder } from './hook-order.js';
import { ModuleRegistry } from './module-registry.js';

/**
 * Ties the engines to the app's life. They listen before any of the app's hooks, work after all, and
 * stop before any. Each step is taken once, at the safest of our hooks, whatever their order.
 */
@Injectable()
export class EngineLifecycle implements BeforeApplicationShutdown {
  private connecting?: Promise<void>;
  private starting?: Promise<void>;
  private draining?: Promise<void>;
  private closing?: Promise<unknown>;

  constructor(
    private readonly registry: ModuleRegistry,
    private readonly methods: MethodExplorer,
    private readonly cls: ClsTransactions,
    order: HookOrder,
  ) {
    const isBooted = (): boolean =>
      order.hasReached('onApplicationBootstrap', 'first') &&
      order.hasReached('onApplicationBootstrap', 'last');
    order.listener = {
      onModuleInit: () => {
        if (!this.connecting) process.once('beforeExit', warnOfUnfinishedBoot);
        return this.connect();
      },
      onApplicationBootstrap: async () => {
        await this.listen();
        if (isBooted()) await (this.starting ??= this.closingOnFailure(() => this.start()));
      },
      onModuleDestroy: () => (this.draining ??= this.drain()),
      // HTTP has closed by now, and TypeORM has not yet.
      onApplicationShutdown: async (signal) => {
        if (!this.closing) exitAsPid1On(signal);
        await this.close();
        // The app's own hooks, which come between ours, may still enqueue.
        if (order.hasReached('onApplicationShutdown', 'first')) await this.closeHosts();
      },
    };
  }

  /** Lets `@OnNotify` methods be called, first with what has arrived since they began to listen. */
  async listen(): Promise<void> {
    await this.connect();
    for (const { subscribers } of this.registry.runtimes) {
      for (const subscriber of subscribers) subscriber.release();
    }
  }

  /** The last hook before HTTP closes, which waits for open streams of server-sent events. */
  beforeApplicationShutdown(): void {
    for (const runtime of this.registry.runtimes) runtime.endStreams();
  }

  private connect(): Promise<void> {
    return (this.connecting ??= this.closingOnFailure(async () => {
      const { runtimes, bootChecks } = this.registry;
      for (const check of bootChecks) check();
      this.cls.assertJoinable();
      // Mistakes in handlers fail the boot before anything is opened.
      for (const runtime of runtimes) runtime.handlers();
      for (const runtime of runtimes) await runtime.connect();
    }));
  }

  /** No module starts a job until the decorators of all have passed their checks. */
  private async start(): Promise<void> {
    process.off('beforeExit', warnOfUnfinishedBoot);
    const { runtimes } = this.registry;
    const discovered = await Promise.all(runtimes.map((runtime) => runtime.discover()));
    for (const [index, runtime] of runtimes.entries()) await runtime.start(discovered[index]!);
    this.methods.watchForLazyModules();
  }

  /** Subscribers stop last, since a running job may rely on what they keep up to date. */
  private async drain(): Promise<void> {
    const { runtimes } = this.registry;
    await Promise.all(runtimes.map((runtime) => runtime.drain()));
    await Promise.all(runtimes.map((runtime) => runtime.stopSubscribers()));
  }

  private close(): Promise<unknown> {
    process.off('beforeExit', warnOfUnfinishedBoot);
    return (this.closing ??= Promise.all(this.registry.runtimes.map((one) => one.close())));
  }

  private closeHosts(): Promise<unknown> {
    return Promise.all(this.registry.runtimes.map(async ({ host }) => host.close?.()));
  }

  /** Nobody closes an app whose boot failed, and an open connection would keep its process alive. */
  private async closingOnFailure(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      await this.close();
      await this.closeHosts();
      throw error;
    }
  }
}

/** Nest tells no provider that a boot has failed, so nothing of ours may keep one's process alive. */
function warnOfUnfinishedBoot(): void {
  new Logger('PgQueue').warn(
    'The process ends before the app has booted. Either a boot hook has thrown, or one waits only ' +
      'for a notification, which does not keep Node running: give that wait a timeout.',
  );
}

/**
 * After its shutdown hooks, Nest ends the process by sending it the same signal again. The kernel
 * ignores a signal that a container's first process does not handle, so a handler that outlasted
 * the shutdown would work on while its job runs elsewhere. This supplies the missing default.
 */
function exitAsPid1On(signal: string | undefined): void {
  if (process.pid !== 1 || signal === undefined || !(signal in constants.signals)) return;
  // In a shutdown that a signal began, Nest listens until its last hook has run.
  if (process.listenerCount(signal) === 0 || handledSignals.has(signal)) return;
  handledSignals.add(signal);
  process.on(signal, () => {
    if (process.listenerCount(signal) === 1) process.exit();
  });
}

const handledSignals = new Set<string>();
