import { Global, Module } from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { ModuleNames } from '../discovery/module-option.js';
import { ClsTransactions } from '../layers/cls-transactions.js';
import { EngineLifecycle } from './engine.lifecycle.js';
import { HookOrder, PgQueueLastModule, PlacedModule } from './hook-order.js';
import { ModuleRegistry } from './module-registry.js';

/** Nest puts it where it puts the app's own global modules, so its hooks show whether ours surround those. */
@Global()
@Module({ imports: [PgQueueLastModule] })
class PgQueueWitnessModule extends PlacedModule {
  constructor(order: HookOrder) {
    super(order, 'global');
  }
}

/** What an app has once, however many `PgQueueModule`s it imports. */
@Module({
  imports: [DiscoveryModule, PgQueueLastModule, PgQueueWitnessModule],
  providers: [ClsTransactions, ModuleNames, ModuleRegistry, MethodExplorer, EngineLifecycle],
  exports: [ModuleRegistry, MethodExplorer, EngineLifecycle],
})
export class PgQueueCoreModule extends PlacedModule {
  constructor(order: HookOrder) {
    super(order, 'first');
  }
}
