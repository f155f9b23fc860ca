import { type BeforeApplicationShutdown, Injectable, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { UnreachableMethods } from '../discovery/unreachable-methods.js';
import { JOB_HANDLERS } from '../jobs/job-handler.decorator.js';
import { JobHandlerExplorer } from '../jobs/job-handler.explorer.js';
import { NOTIFY_HANDLERS } from '../notifications/on-notify.decorator.js';
import { OnNotifyExplorer } from '../notifications/on-notify.explorer.js';
import { appMethodsOf } from './app-methods.js';
import { keepAliveDuringBootHooks } from './boot-hooks.js';
import { placeHooks } from './hook-order.js';
import { ModuleRegistry } from './module-registry.js';
import { OutermostHooks, type OutermostSteps } from './outermost-hooks.module.js';

/** Ties the engines to the app's life. They listen before any of the app's hooks, and work after all. */
@Injectable()
export class EngineLifecycle implements OnModuleInit, BeforeApplicationShutdown, OutermostSteps {
  private connecting?: Promise<void>;

  constructor(
    private readonly registry: ModuleRegistry,
    private readonly jobHandlers: JobHandlerExplorer,
    private readonly subscribers: OnNotifyExplorer,
    private readonly methods: MethodExplorer,
    private readonly unreachable: UnreachableMethods,
    private readonly modules: ModulesContainer,
    outermost: OutermostHooks,
  ) {
    placeHooks(modules, EngineLifecycle, 'first to start');
    outermost.steps = this;
  }

  onModuleInit(): Promise<void> {
    return (this.connecting ??= this.closingOnFailure(async () => {
      const { runtimes, bootChecks } = this.registry;
      for (const check of bootChecks) check();
      // Mistakes in handlers fail the boot before anything is opened.
      this.unreachable.check(JOB_HANDLERS);
      this.unreachable.check(NOTIFY_HANDLERS);
      for (const { name, engine } of runtimes) {
        const handlers = this.jobHandlers.find(name, engine.settings);
        this.jobHandlers.warnOfUnusedOptions(engine.settings, handlers);
      }
      for (const runtime of runtimes) {
        await runtime.subscribe(appMethodsOf(runtime.name, this.methods));
        await runtime.connect();
        runtime.subscribers = await this.subscribers.subscribeAll(runtime.name, runtime.notifier);
      }
      this.unreachable.refuseLazy(NOTIFY_HANDLERS);
      keepAliveDuringBootHooks(this.modules);
    }));
  }

  /** Lets `@OnNotify` methods be called, first with what has arrived since they began to listen. */
  releaseSubscribers(): void {
    for (const { subscribers } of this.registry.runtimes) {
      for (const subscriber of subscribers) subscriber.release();
    }
  }

  /** No module starts a job until the decorators of all have passed their checks. */
  start(): Promise<void> {
    return this.closingOnFailure(async () => {
      const plans = await Promise.all(
        this.registry.runtimes.map(async (runtime) => ({
          runtime,
          discovered: await runtime.engine.discover(appMethodsOf(runtime.name, this.methods)),
        })),
      );
      for (const { runtime, discovered } of plans) {
        await runtime.start(
          this.jobHandlers.find(runtime.name, runtime.engine.settings),
          discovered,
        );
        if (runtime.engine.settings.workers === true) this.unreachable.refuseLazy(JOB_HANDLERS);
      }
    });
  }

  /** Subscribers stop last, since a running job may rely on what they keep up to date. */
  async drain(): Promise<void> {
    const { runtimes } = this.registry;
    await Promise.all(runtimes.map((runtime) => runtime.drain()));
    await Promise.all(runtimes.map((runtime) => runtime.stopSubscribers()));
  }

  /** The last hook before HTTP closes, which waits for open streams of server-sent events. */
  beforeApplicationShutdown(): void {
    for (const runtime of this.registry.runtimes) runtime.endStreams();
  }

  async close(): Promise<void> {
    await Promise.all(this.registry.runtimes.map((runtime) => runtime.close()));
  }

  /** Nobody closes an app whose boot failed, and an open connection would keep its process alive. */
  private async closingOnFailure(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      await this.close();
      throw error;
    }
  }
}
