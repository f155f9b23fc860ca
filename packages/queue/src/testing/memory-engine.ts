import { of } from 'rxjs';
import { Charset, type Logger, PgQueueError, setImmediate, setTimeout } from '@pg-queue/common';
import { ListenerConnection } from '@pg-queue/notifier';
import { QueueEngine } from '../engine.js';
import type { EngineSettings } from '../model/engine-options.js';
import type { EngineHost } from '../model/host.js';
import { QueueDatabase } from '../store/calls/queue-database.js';
import type { SqlFunction } from '../store/calls/sql-function.js';
import { type Answers, noDatabase } from '../store/memory/answers.js';
import type { MemoryStore } from '../store/memory/memory-store.js';

const refuse = (): Promise<never> => Promise.resolve().then(noDatabase);
const NO_POOL = { query: refuse, queryRows: refuse, charset: new Charset() };

/** It may be handed on, compared and printed, but its methods cannot be called. */
const MISSING_MANAGER = new Proxy(
  {},
  {
    get(target, name): unknown {
      if (
        typeof name === 'symbol' ||
        name in target ||
        /^(then|toJSON|asymmetricMatch)$/.test(name)
      ) {
        return Reflect.get(target, name);
      }
      return () => {
        throw new PgQueueError(
          'DATABASE_UNAVAILABLE',
          `manager.${name} was called in a test without a database. Pass a mock as the option ` +
            'manager, or use PgQueueTestingModule.forRoot({ database: true }).',
        );
      };
    },
  },
);

/** Any manager is accepted, since it is a mock, and a rollback undoes nothing. */
export function memoryHost(logger: Logger, manager: object = MISSING_MANAGER): EngineHost {
  return {
    logger,
    pool: () => undefined,
    listener: { config: {}, listen: true },
    isolationLevel: 'read committed',
    transactionOf: () => undefined,
    ambientTransaction: () => undefined,
    async transact(_, work, finish) {
      const value = await work(manager, NO_POOL);
      await finish?.(value, NO_POOL);
      return value;
    },
  };
}

class MemoryDatabase extends QueueDatabase {
  /** How many signals the store has sent. */
  signalled = 0;

  constructor(
    private readonly answers: Answers,
    schema: string,
  ) {
    super(NO_POOL, schema);
  }

  override async call<Arguments extends object, Reply>(
    called: SqlFunction<Arguments, Reply>,
    args: NoInfer<Arguments>,
  ): Promise<Reply> {
    const before = this.signalled;
    const reply = this.answers.call(called, args);
    // Whoever was signalled gets to look before the caller goes on, so a watcher sees each state.
    if (this.signalled > before) await new Promise((done) => setImmediate(() => setTimeout(done)));
    return reply;
  }
}

/** Listens to whatever it is asked to, and opens nothing. */
class MemoryConnection extends ListenerConnection {
  override readonly status$ = of('connected' as const);
  onClose?: () => void;

  override start(): Promise<void> {
    return Promise.resolve();
  }

  override changeChannels(): Promise<string[]> {
    return Promise.resolve([]);
  }

  override close(): Promise<void> {
    this.onClose?.();
    return super.close();
  }
}

/** The real engine over a store in memory. Its notifications come straight back to it. */
export function memoryEngine(
  settings: EngineSettings,
  host: EngineHost,
  store: MemoryStore,
  answers: Answers = store,
): QueueEngine {
  const database = new MemoryDatabase(answers, settings.schema);
  const connection = new MemoryConnection({ ...host.listener, pool: NO_POOL, logger: host.logger });
  const deliver = (channel: string, payload: string): void =>
    engine.notifier.deliver({ type: 'message', channel, payload });
  const engine = new QueueEngine(settings, host, {
    database,
    connection,
    sender: {
      send: (channel, payload) => Promise.resolve(deliver(channel, payload)),
      flush: () => Promise.resolve(),
    },
    needsWorkLoops: false,
    prepare: () => Promise.resolve(),
  });
  const signals = store.signals$.subscribe(([name, text]) => {
    database.signalled++;
    deliver(database.channel(name), text);
  });
  connection.onClose = () => signals.unsubscribe();
  return engine;
}
