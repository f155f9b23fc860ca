import { Module } from '@nestjs/common';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { ModuleNames } from '../discovery/module-names.js';
import { UnreachableMethods } from '../discovery/unreachable-methods.js';
import { JobHandlerExplorer } from '../jobs/job-handler.explorer.js';
import { OnNotifyExplorer } from '../notifications/on-notify.explorer.js';
import { EngineLifecycle } from './engine.lifecycle.js';
import { ModuleRegistry } from './module-registry.js';
import { OutermostHooksModule } from './outermost-hooks.module.js';

/** What an app has once, however many `PgQueueModule`s it imports. */
@Module({
  imports: [OutermostHooksModule],
  providers: [
    ModuleNames,
    ModuleRegistry,
    MethodExplorer,
    UnreachableMethods,
    JobHandlerExplorer,
    OnNotifyExplorer,
    EngineLifecycle,
  ],
  exports: [ModuleRegistry, MethodExplorer, JobHandlerExplorer, EngineLifecycle],
})
export class PgQueueCoreModule {}
