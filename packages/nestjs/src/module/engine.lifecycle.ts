import { Injectable, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { JobHandlerExplorer } from '../jobs/job-handler.explorer.js';
import { OnNotifyExplorer } from '../notifications/on-notify.explorer.js';
import { JobScheduleExplorer } from '../schedules/job-schedule.explorer.js';
import { placeHooks } from './hook-order.js';
import { ModuleRegistry } from './module-registry.js';
import type { ModuleRuntime } from './module-runtime.js';
import { OutermostHooks } from './outermost-hooks.module.js';

/** Ties the engines to the app's life. They listen before any of the app's hooks, and work after all. */
@Injectable()
export class EngineLifecycle implements OnModuleInit {
  private initializing?: Promise<void>;

  constructor(
    private readonly registry: ModuleRegistry,
    private readonly jobHandlers: JobHandlerExplorer,
    private readonly subscribers: OnNotifyExplorer,
    private readonly schedules: JobScheduleExplorer,
    outermost: OutermostHooks,
    modules: ModulesContainer,
  ) {
    placeHooks(modules, EngineLifecycle, 'first to start');
    outermost.members.push({
      start: () => this.closingOnFailure(() => this.start()),
      drain: () => this.together((runtime) => runtime.drain()),
      close: () => this.together((runtime) => runtime.close()),
    });
  }

  onModuleInit(): Promise<void> {
    return (this.initializing ??= this.closingOnFailure(async () => {
      const { runtimes, bootChecks } = this.registry;
      for (const check of bootChecks) check();
      // Mistakes in handlers fail the boot before anything is opened.
      for (const { name, engine } of runtimes) {
        const handlers = this.jobHandlers.find(name, engine.settings);
        this.jobHandlers.warnOfUnusedOptions(engine.settings, handlers);
      }
      for (const runtime of runtimes) {
        await runtime.connect();
        await this.subscribers.subscribeAll(runtime.name, runtime.notifier);
      }
    }));
  }

  /** No module starts a job until the schedules of all have passed their checks. */
  private async start(): Promise<void> {
    const plans = await Promise.all(
      this.registry.runtimes.map(async (runtime) => ({
        runtime,
        schedules: await this.schedules.find(runtime.name),
      })),
    );
    for (const { runtime, schedules } of plans) {
      await runtime.start(this.jobHandlers.find(runtime.name, runtime.engine.settings), schedules);
    }
  }

  private async together(step: (runtime: ModuleRuntime) => Promise<void>): Promise<void> {
    await Promise.all(this.registry.runtimes.map(step));
  }

  /** Nobody closes an app whose boot failed, and an open connection would keep its process alive. */
  private async closingOnFailure(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      await this.together((runtime) => runtime.close());
      throw error;
    }
  }
}
