import { createHash } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { runInThisContext } from 'node:vm';
import { MessageChannel, type Worker } from 'node:worker_threads';
import type { Client, Pool } from 'pg';
import {
  firstValue,
  type Logger,
  PgQueueError,
  type SqlValue,
  type TextRow,
} from '@pg-queue/common';
import type { EngineHost } from '../model/host.js';
import { migrationScript } from '../store/schema/migration-script.js';
import { mockHost } from './mock-host.js';
import { type Reply, startPglite, type Statement, type ThreadPlan } from './pglite-thread.js';

const PEER = '@electric-sql/pglite';
const LONGEST_WARM_UP_MS = 120_000;
const schema = 'pgqueue_test';

// Jest gives each spec file new modules and globals. On the real global, PGlite boots once for all.
const threads = runInThisContext(
  `globalThis[Symbol.for('nestjs-pg-queue.pglite')] ??= new Map()`,
) as Map<string, Worker>;

/** Undefined if PGlite is not installed. */
function findPglite(): ThreadPlan | undefined {
  let entry: string;
  try {
    entry = createRequire(import.meta.url).resolve(PEER);
  } catch {
    return undefined;
  }
  const root = join(entry, '../..');
  const install = migrationScript(schema);
  const key = createHash('sha256')
    .update(readFileSync(join(root, 'package.json'), 'utf8') + install)
    .digest('hex');
  const cacheFile = join(root, '../../.cache/nestjs-pg-queue', `${key.slice(0, 16)}.tar.gz`);
  return { entry, install, schema, cacheFile };
}

const plan = findPglite();

function threadFor(plan: ThreadPlan, waitMs = 0): Worker {
  const thread = threads.get(plan.cacheFile) ?? startPglite(plan, waitMs);
  threads.set(plan.cacheFile, thread);
  return thread;
}

/**
 * Without its cache, PGlite takes longer to boot than Jest and Vitest give a test. They set no limit
 * on imports, so this is called in one, and blocks.
 */
export function warmUpPglite(): void {
  if (plan && !existsSync(plan.cacheFile)) threadFor(plan, LONGEST_WARM_UP_MS);
}

/** An empty schema for one module's engine, until `close`. */
export function openPglite(
  logger: Logger,
  manager: object | undefined,
): { host: EngineHost; schema: string; close(): void } {
  if (!plan) {
    throw new PgQueueError(
      'DATABASE_UNAVAILABLE',
      `PgQueueTestingModule runs the queue on PGlite. Run "npm install --save-dev ${PEER}", ` +
        "or set { database: true } to use the app's DataSource.",
    );
  }
  const link = new Link(threadFor(plan));
  const Listener = class extends LinkedClient {
    constructor() {
      super(link);
    }
  };
  let pool: Pool | undefined = Object.assign(new EventEmitter(), {
    options: { max: Infinity },
    connect: () => Promise.resolve(new LinkedClient(link)),
  }) as unknown as Pool;
  const listener = { config: { Client: Listener as unknown as typeof Client }, listen: true };
  return {
    schema,
    host: { ...mockHost(logger, manager, () => pool), listener },
    close() {
      pool = undefined;
      link.close();
    },
  };
}

/** One module's line to the thread. It hears only the notifications that its own statements send. */
class Link {
  readonly listeners = new Set<EventEmitter>();
  private readonly channel = new MessageChannel();
  private readonly waiting: ((reply: Reply) => void)[] = [];

  constructor(thread: Worker) {
    const { port1, port2 } = this.channel;
    thread.postMessage(port2, [port2]);
    port1.on('message', (reply: Reply) => {
      for (const notification of reply.notifications) {
        for (const listener of this.listeners) listener.emit('notification', notification);
      }
      this.waiting.shift()?.(reply);
    });
    // A statement's deadline keeps the process alive while it waits.
    port1.unref();
  }

  async send(statement: Statement): Promise<TextRow[]> {
    this.channel.port1.postMessage(statement);
    const { rows, error } = await new Promise<Reply>((resolve) => this.waiting.push(resolve));
    if (error) throw Object.assign(new Error(), error);
    return rows;
  }

  close(): void {
    this.channel.port1.close();
  }
}

/** What the engine uses of a pg client. pg's own pool would stop under Jest's fake timers. */
class LinkedClient extends EventEmitter {
  processID = 0;
  readonly secretKey = 0;

  constructor(private readonly link: Link) {
    super();
  }

  async connect(): Promise<void> {
    this.processID = Number(firstValue(await this.link.send({ text: 'select pg_backend_pid()' })));
    this.link.listeners.add(this);
  }

  async query({ text, values }: { text: string; values?: SqlValue[] }): Promise<object> {
    const rows = await this.link.send({
      // All clients share PGlite's one session, where others may still want the channel.
      text: text.replace(/(?<=^|; )UNLISTEN /g, 'LISTEN '),
      values: values?.length ? values.map((value) => value?.toString() ?? null) : undefined,
    });
    return { rows };
  }

  getTransactionStatus(): 'I' {
    return 'I';
  }

  release(): void {}

  end(): Promise<void> {
    this.link.listeners.delete(this);
    return Promise.resolve();
  }
}
