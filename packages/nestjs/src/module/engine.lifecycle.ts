import { Injectable, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { PgQueueError } from '../../../common/src/index.js';
import { QueueEngine } from '../../../queue/src/index.js';
import { JobHandlerExplorer } from '../jobs/job-handler.explorer.js';
import { OnNotifyExplorer } from '../notifications/on-notify.explorer.js';
import { JobScheduleExplorer } from '../schedules/job-schedule.explorer.js';
import { placeHooks } from './hook-order.js';
import { OutermostHooks } from './outermost-hooks.module.js';

/** Ties the engine to the app's life. It listens before any of the app's hooks, and works after all. */
@Injectable()
export class EngineLifecycle implements OnModuleInit {
  private initializing?: Promise<void>;
  private waitsTimer?: NodeJS.Timeout;

  constructor(
    private readonly engine: QueueEngine,
    private readonly jobHandlers: JobHandlerExplorer,
    private readonly subscribers: OnNotifyExplorer,
    schedules: JobScheduleExplorer,
    outermost: OutermostHooks,
    modules: ModulesContainer,
  ) {
    // Each would find every handler and subscriber, and run them beside the other's.
    if ([...modules.values()].filter((module) => module.hasProvider(EngineLifecycle)).length > 1) {
      throw new PgQueueError(
        'INVALID_OPTION',
        'PgQueueModule is imported more than once. It is global: call forRoot in the root module only.',
      );
    }
    placeHooks(modules, EngineLifecycle, 'first to start');
    outermost.members.push({
      start: () =>
        this.closingOnFailure(async () =>
          engine.startWorking(jobHandlers.find(engine.settings), await schedules.find()),
        ),
      drain: () => this.beginShutdown(),
      close: () => engine.close().finally(() => clearTimeout(this.waitsTimer)),
    });
  }

  onModuleInit(): Promise<void> {
    return (this.initializing ??= this.closingOnFailure(async () => {
      // Mistakes in handlers fail the boot before anything is opened.
      const { settings } = this.engine;
      this.jobHandlers.warnOfUnusedOptions(settings, this.jobHandlers.find(settings));
      await this.engine.connect();
      await this.subscribers.subscribeAll(this.engine.notifier);
    }));
  }

  /** HTTP closes only once its requests end, and one may wait for a job that nobody will now run. */
  private beginShutdown(): Promise<void> {
    const { settings, watcher } = this.engine;
    this.waitsTimer ??= setTimeout(() => watcher.close(), settings.shutdownTimeout).unref();
    return this.engine.drain();
  }

  /** Nobody closes an app whose boot failed, and an open connection would keep its process alive. */
  private async closingOnFailure(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      await this.engine.close();
      throw error;
    }
  }
}
