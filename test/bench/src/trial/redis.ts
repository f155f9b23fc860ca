import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Redis } from 'ioredis';
import { createScratch, ensureProgram, freePort } from '../../../support/index.js';
import { QUEUE } from '../sides/side.js';

export interface RedisServer {
  port: number;
  unfinished(): Promise<number>;
  stop(): Promise<void>;
}

export function redisProgram(): Promise<string> {
  return ensureProgram('redis-server', { apt: 'redis-server', brew: 'redis' });
}

/** An empty Redis on its default persistence: periodic snapshots, and no append-only file. */
export async function startRedis(): Promise<RedisServer> {
  const program = await redisProgram();
  const port = await freePort();
  const scratch = createScratch({ stop: ['sh', '-c', 'kill -9 "$(cat pid)"'] });
  const args = ['--bind', '127.0.0.1', '--port', String(port), '--pidfile', 'pid'];
  const server = spawn(program, args, { cwd: scratch.path, stdio: 'ignore' });
  const exited = once(server, 'exit');
  // It keeps trying until the server listens.
  const client = new Redis(port, '127.0.0.1').on('error', () => undefined);
  await client.ping();

  return {
    port,
    async unfinished() {
      const script = `return redis.call('LLEN', KEYS[1]) + redis.call('LLEN', KEYS[2])`;
      return Number(await client.eval(script, 2, `bull:${QUEUE}:wait`, `bull:${QUEUE}:active`));
    },
    async stop() {
      client.disconnect();
      await scratch.remove();
      await exited;
    },
  };
}
