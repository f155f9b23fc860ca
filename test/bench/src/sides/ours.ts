import 'reflect-metadata';
import { Injectable, Module, Scope } from '@nestjs/common';
import type { INestApplicationContext, ModuleMetadata, Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import {
  aesGcmCodec,
  defineQueue,
  JobHandler,
  Notifier,
  PgQueueModule,
  QueueService,
} from 'nestjs-pg-queue';
import type { JobHandlerOptions, Job, QueueDefinition } from 'nestjs-pg-queue';
import { DataSource } from 'typeorm';
import { times } from '../../../support/times.js';
import { layerOf } from './layers.js';
import { QUEUE, type Handler, type Payload, type WorkOptions } from './side.js';
import type { NotifySide, QueueSide, Setup } from './side.js';

/** An app's root module as the README has it, on default options. */
export function rootModule(setup: Setup, { imports = [], providers }: ModuleMetadata): Type {
  const { url, listenerUrl, feature, layer } = setup;
  @Module({
    imports: layer
      ? [PgQueueModule.forRootAsync({ useFactory: async () => (await layerOf(setup)).options() })]
      : [
          TypeOrmModule.forRoot({ type: 'postgres', url }),
          PgQueueModule.forRoot({
            ...(listenerUrl && { listener: listenerUrl }),
            ...(feature === 'codec' && { codec: aesGcmCodec([Buffer.alloc(32, 1)]) }),
          }),
          ...imports,
        ],
    providers,
  })
  class BenchModule {}
  return BenchModule;
}

export function boot(
  setup: Setup,
  { quiet, ...metadata }: ModuleMetadata & { quiet?: boolean } = {},
): Promise<INestApplicationContext> {
  return NestFactory.createApplicationContext(rootModule(setup, metadata), {
    logger: quiet ? false : ['error', 'warn'],
    abortOnError: false,
  });
}

function providerOf(
  queue: QueueDefinition<Payload> | string,
  options: JobHandlerOptions,
  handler: Handler,
  scope = Scope.DEFAULT,
): Type {
  @Injectable({ scope })
  class BenchHandler {
    // No single overload takes both a name and a definition.
    @JobHandler(queue as string, options)
    handle(job: Job<Payload>): unknown {
      return handler(job.payload);
    }
  }
  return BenchHandler;
}

async function validatedQueue(): Promise<QueueDefinition<Payload>> {
  const { z } = await import('zod');
  return defineQueue(QUEUE, { schema: z.object({ n: z.int(), text: z.string().optional() }) });
}

async function providersOf(work: WorkOptions, handler: Handler): Promise<Type[]> {
  const {
    archive,
    enhanced,
    requestScoped,
    validated,
    failing,
    idleQueues,
    limitIdleQueues,
    kinds,
    ...limits
  } = work;
  const options = {
    ...limits,
    ...(!archive && { keepFor: 0 }),
    ...(failing && { backoff: { type: 'fixed', delay: '1h' } as const }),
  };
  const idleOptions = limitIdleQueues
    ? { globalConcurrency: 5, groupConcurrency: 1, rateLimit: { max: 100, per: 1000 } }
    : {};
  if (enhanced) return [(await import('./ours-around.js')).enhancedProvider(options, handler)];
  if (kinds)
    return times(kinds, (n) =>
      providerOf(
        QUEUE,
        { ...options, kind: `kind-${n}`, ...(n % 10 === 0 && { maxAttempts: 5 }) },
        handler,
      ),
    );
  const queue = validated ? await validatedQueue() : QUEUE;
  return [
    providerOf(queue, options, handler, requestScoped ? Scope.REQUEST : Scope.DEFAULT),
    ...times(idleQueues ?? 0, (index) => providerOf(`idle-${index}`, idleOptions, handler)),
  ];
}

export function open(setup: Setup): QueueSide {
  return {
    async producer() {
      const app = await boot(setup);
      const queue = app.get(QueueService);
      return {
        enqueue: ({ payload, ...options }) => queue.enqueue(QUEUE, payload, options),
        enqueueMany: (jobs) => queue.enqueueMany(QUEUE, jobs),
        dataSource: setup.layer ? undefined : app.get(DataSource),
        enqueueInLayer: (manager, { payload }) => queue.enqueue(QUEUE, payload, { manager }),
        enqueueIn: (manager, { payload }) => queue.enqueue(QUEUE, payload, { manager }),
        enqueueFlow: (graph) =>
          queue.enqueueFlow(
            Object.fromEntries(
              Object.entries(graph).map(([name, after], n) => [
                name,
                { queue: QUEUE, payload: { n }, after },
              ]),
            ),
          ),
        close: () => app.close(),
      };
    },

    async work({ traced, quiet, madeInCode, ...options }, handler) {
      const imports = traced ? [(await import('./ours-around.js')).startTracing()] : [];
      const providers = await providersOf(
        madeInCode ? { ...options, idleQueues: 0 } : options,
        handler,
      );
      const queue = (await boot(setup, { imports, providers, quiet })).get(QueueService);
      for (let index = 0; madeInCode && index < options.idleQueues!; index++)
        await queue.work<Payload>(`idle-${index}`, (job) => handler(job.payload));
    },
  };
}

export async function openNotifier(setup: Setup): Promise<NotifySide> {
  const notifier = (await boot(setup)).get(Notifier);
  return {
    subscribe: (channel, onMessage) =>
      notifier.subscribe(channel, (event) => {
        if (event.type === 'message') onMessage();
      }),
    notify: (channel, payload) => notifier.notify(channel, payload),
  };
}
