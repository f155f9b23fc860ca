import {
  Injectable,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { exitAsPid1On } from './exit-as-pid-1.js';
import { placeHooks } from './hook-order.js';

/** Work that must begin after the app's and end before it. */
export interface OutermostSteps {
  releaseSubscribers(): void;
  start(): Promise<void>;
  drain(): Promise<void>;
  close(): Promise<void>;
}

/**
 * Its hooks run after all others at the start, and before all others at shutdown. So workers start
 * on an app that is ready, and running handlers finish before their dependencies are destroyed.
 */
@Injectable()
export class OutermostHooks
  implements OnModuleInit, OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  steps?: OutermostSteps;

  constructor(modules: ModulesContainer) {
    placeHooks(modules, OutermostHooks, 'last to start');
  }

  onModuleInit(): void {
    this.steps?.releaseSubscribers();
  }

  async onApplicationBootstrap(): Promise<void> {
    await this.steps?.start();
  }

  async onModuleDestroy(): Promise<void> {
    await this.steps?.drain();
  }

  /** HTTP has closed by now, and TypeORM has not yet. */
  async onApplicationShutdown(signal?: string): Promise<void> {
    exitAsPid1On(signal);
    await this.steps?.close();
  }
}

@Module({ providers: [OutermostHooks], exports: [OutermostHooks] })
export class OutermostHooksModule {}
