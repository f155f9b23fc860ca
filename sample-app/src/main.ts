import { once } from 'node:events';
import { createServer } from 'node:net';
import { fileURLToPath } from 'node:url';
import { StandardSchemaValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { WsAdapter } from '@nestjs/platform-ws';
import pg from 'pg';
import { AppModule } from './app.module.js';
import { config } from './config.js';
import { QuietLogger } from './traffic/traffic.module.js';

function quit(advice: string): (error: NodeJS.ErrnoException) => never {
  return (error) => {
    console.error(`${advice} (${error.message || error.code})`);
    process.exit(1);
  };
}

// The two usual reasons not to start, found before Nest reports them with a stack trace.
const port = createServer().listen(config.PORT, config.HOST);
await once(port, 'listening').catch(
  quit(`Port ${config.PORT} cannot be used. Stop what uses it, or set PORT to another.`),
);
port.close();
const db = new pg.Client({
  connectionString: config.DATABASE_URL,
  connectionTimeoutMillis: 15_000,
});
await db.connect().catch(quit('Postgres cannot be reached. Start it, or correct DATABASE_URL.'));
await db.end();

const app = await NestFactory.create<NestExpressApplication>(AppModule);
if (config.TRAFFIC) app.useLogger(new QuietLogger());
app.useGlobalPipes(new StandardSchemaValidationPipe());
app.useWebSocketAdapter(new WsAdapter(app));
app.useStaticAssets(fileURLToPath(new URL('../public', import.meta.url)));
// With this, SIGTERM lets running jobs finish.
app.enableShutdownHooks();
await app.listen(config.PORT, config.HOST);
// Tells a parent process, such as `npm start`, that the port is ours.
process.send?.('ready');
