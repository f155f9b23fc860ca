import {
  type INestApplicationContext,
  Injectable,
  Module,
  type ModuleMetadata,
  type Type,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import {
  type JobHandlerOptions,
  JobHandler,
  PgQueueModule,
  type PgQueueOptions,
  type QueueAdmin,
  type QueueRef,
  QueueService,
} from 'nestjs-pg-queue';
import { DataSource, type DataSourceOptions } from 'typeorm';
import { disposable, until } from './index.js';

// An app calls this as its modules load. Jest would refuse its import of TypeORM between concurrent tests.
await Promise.all(PgQueueModule.forRoot().imports!);

/** A provider whose `@JobHandler` is the given function. */
export function handler(
  queue: QueueRef,
  handle: (job: never, batch: never) => unknown,
  options: JobHandlerOptions = {},
): Type {
  @Injectable()
  class Handler {
    @JobHandler(queue as string, options)
    handle(job: never, batch: never): unknown {
      return handle(job, batch);
    }
  }
  return Handler;
}

/** For `TypeOrmModule.forRootAsync`, since Nest closes nothing of an app whose boot failed. */
export async function dataSourceFactory(options?: DataSourceOptions): Promise<DataSource> {
  const dataSource = await new DataSource(options!).initialize();
  disposable(async () => dataSource.isInitialized && dataSource.destroy());
  return dataSource;
}

/** Waits until a job is in a state. */
export function jobReaches(admin: QueueAdmin, id: string, state: string): Promise<unknown> {
  return until(async () => (await admin.getJob(id))?.state === state);
}

export interface AppOptions extends PgQueueOptions, Pick<ModuleMetadata, 'providers' | 'imports'> {
  typeorm?: object;
}

export interface TestApp {
  app: INestApplicationContext;
  queue: QueueService;
  dataSource: DataSource;
  logs: string[];
  close(): Promise<void>;
}

/**
 * Boots a real Nest app on a database from `createDatabase`. Other keys than the module's metadata
 * and `typeorm` are options of `PgQueueModule`. What the app logs is in `logs`.
 */
export async function startApp(
  db: { url: string; directUrl: string },
  { providers = [], imports = [], typeorm = {}, ...options }: AppOptions = {},
): Promise<TestApp> {
  const listener = db.directUrl === db.url ? undefined : db.directUrl;

  @Module({
    imports: [
      TypeOrmModule.forRootAsync({
        useFactory: () => ({ type: 'postgres', url: db.url, retryAttempts: 0, ...typeorm }),
        dataSourceFactory,
      }),
      PgQueueModule.forRoot({ listener, ...options }),
      ...imports,
    ],
    providers,
  })
  class AppModule {}

  const logs: string[] = [];
  const write = (...parts: unknown[]): void => void logs.push(parts.map(String).join(' '));
  const logger = { log: write, warn: write, error: write };
  const app = await NestFactory.createApplicationContext(AppModule, {
    logger,
    abortOnError: false,
  });
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => (closing ??= app.close());
  disposable(close);
  return { app, logs, close, queue: app.get(QueueService), dataSource: app.get(DataSource) };
}
