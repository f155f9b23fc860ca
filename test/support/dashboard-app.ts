import { type DynamicModule, type INestApplication, Module, type Provider } from '@nestjs/common';
import { type AbstractHttpAdapter, NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { TypeOrmModule } from '@nestjs/typeorm';
import { type Codec, PgQueueModule, QueueAdmin, QueueService } from 'nestjs-pg-queue';
import { disposable } from './index.js';

export interface HttpAppOptions {
  adapter?: AbstractHttpAdapter;
  providers?: Provider[];
  maxPayloadBytes?: number;
  codec?: Codec;
  configure?(app: INestApplication): void;
}

export interface HttpApp {
  app: INestApplication;
  origin: string;
  queue: QueueService;
  admin: QueueAdmin;
}

/** Serves a Nest app with these dashboards on loopback. */
export async function startDashboards(
  db: { url: string; directUrl: string },
  dashboards: DynamicModule[],
  { adapter = new ExpressAdapter(), providers, configure, ...queueOptions }: HttpAppOptions = {},
): Promise<HttpApp> {
  @Module({
    imports: [
      TypeOrmModule.forRoot({ type: 'postgres', url: db.url, retryAttempts: 0 }),
      PgQueueModule.forRoot({ listener: db.directUrl, shutdownTimeout: 10, ...queueOptions }),
      ...dashboards,
    ],
    providers,
  })
  class AppModule {}

  const options = { logger: false as const, abortOnError: false, forceCloseConnections: true };
  const app = await NestFactory.create(AppModule, adapter, options);
  disposable(() => app.close());
  configure?.(app);
  await app.listen(0, '127.0.0.1');
  const origin = await app.getUrl();
  return { app, origin, queue: app.get(QueueService), admin: app.get(QueueAdmin) };
}

/** Calls a dashboard as its page does. `body` is the last line of the answer. */
export async function callDashboard(
  url: string,
  call: `${'GET' | 'POST'} ${string}`,
  input: unknown = {},
  headers: Record<string, string> = {},
): Promise<{ status: number; text: string; body: unknown }> {
  const [method, name = ''] = call.split(' ');
  const query = new URLSearchParams({ call: name, input: JSON.stringify(input) });
  const init = { method, headers: { 'x-pg-queue': '1', ...headers } };
  const response = await fetch(`${url}?${query}`, init);
  const text = await response.text();
  return { status: response.status, text, body: JSON.parse(text.split('\n').at(-1) ?? '') };
}
