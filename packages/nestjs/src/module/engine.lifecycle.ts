import { Injectable, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { JobHandlerExplorer } from '../jobs/job-handler.explorer.js';
import { OnNotifyExplorer } from '../notifications/on-notify.explorer.js';
import { JobScheduleExplorer } from '../schedules/job-schedule.explorer.js';
import { placeHooks } from './hook-order.js';
import { ModuleRegistry } from './module-registry.js';
import { type OutermostSteps, OutermostHooks } from './outermost-hooks.module.js';

/** Ties the engines to the app's life. They listen before any of the app's hooks, and work after all. */
@Injectable()
export class EngineLifecycle implements OnModuleInit, OutermostSteps {
  private connecting?: Promise<void>;

  constructor(
    private readonly registry: ModuleRegistry,
    private readonly jobHandlers: JobHandlerExplorer,
    private readonly subscribers: OnNotifyExplorer,
    private readonly schedules: JobScheduleExplorer,
    modules: ModulesContainer,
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
  start(): Promise<void> {
    return this.closingOnFailure(async () => {
      const plans = await Promise.all(
        this.registry.runtimes.map(async (runtime) => ({
          runtime,
          schedules: await this.schedules.find(runtime.name),
        })),
      );
      for (const { runtime, schedules } of plans) {
        await runtime.start(
          this.jobHandlers.find(runtime.name, runtime.engine.settings),
          schedules,
        );
      }
    });
  }

  async drain(): Promise<void> {
    await Promise.all(this.registry.runtimes.map((runtime) => runtime.drain()));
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
