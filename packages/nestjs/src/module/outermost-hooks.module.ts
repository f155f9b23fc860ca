import {
  Injectable,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { placeHooks } from './hook-order.js';

/** Something whose work must begin after the app's and end before it. */
export interface OutermostMember {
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
  implements OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  readonly members: OutermostMember[] = [];

  constructor(modules: ModulesContainer) {
    placeHooks(modules, OutermostHooks, 'last to start');
  }

  async onApplicationBootstrap(): Promise<void> {
    for (const member of this.members) await member.start();
  }

  async onModuleDestroy(): Promise<void> {
    await Promise.all(this.members.map((member) => member.drain()));
  }

  /** HTTP has closed by now, and TypeORM has not yet. */
  async onApplicationShutdown(): Promise<void> {
    await Promise.all(this.members.map((member) => member.close()));
  }
}

@Module({ providers: [OutermostHooks], exports: [OutermostHooks] })
export class OutermostHooksModule {}
