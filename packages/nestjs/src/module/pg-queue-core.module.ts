import { Module } from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { JobHandlerExplorer } from '../jobs/job-handler.explorer.js';
import { OnNotifyExplorer } from '../notifications/on-notify.explorer.js';
import { JobScheduleExplorer } from '../schedules/job-schedule.explorer.js';
import { EngineLifecycle } from './engine.lifecycle.js';
import { ModuleRegistry } from './module-registry.js';
import { OutermostHooksModule } from './outermost-hooks.module.js';

/** What an app has once, however many `PgQueueModule`s it imports. */
@Module({
  imports: [DiscoveryModule, OutermostHooksModule],
  providers: [
    ModuleRegistry,
    MethodExplorer,
    JobHandlerExplorer,
    OnNotifyExplorer,
    JobScheduleExplorer,
    EngineLifecycle,
  ],
  exports: [ModuleRegistry, JobHandlerExplorer, EngineLifecycle],
})
export class PgQueueCoreModule {}
