import { StandardSchemaValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { WsAdapter } from '@nestjs/platform-ws';
import { fileURLToPath } from 'node:url';
import { AppModule } from './app.module.js';
import { config } from './config.js';
import { QuietLogger } from './traffic/quiet-logger.js';

const app = await NestFactory.create<NestExpressApplication>(AppModule);
if (config.TRAFFIC) app.useLogger(new QuietLogger());
app.useGlobalPipes(new StandardSchemaValidationPipe());
app.useBodyParser('raw', { type: 'text/csv', limit: '2mb' });
app.useWebSocketAdapter(new WsAdapter(app));
app.useStaticAssets(fileURLToPath(new URL('../public', import.meta.url)));
// With this, SIGTERM lets running jobs finish.
app.enableShutdownHooks();
try {
  await app.listen(config.PORT, config.HOST);
  // Tells a parent process, such as `npm start`, that the port is ours.
  process.send?.('ready');
} catch (error) {
  if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
  await app.close();
  console.error(`Port ${config.PORT} is taken. Stop what uses it, or set PORT to another.`);
  process.exit(1);
}
