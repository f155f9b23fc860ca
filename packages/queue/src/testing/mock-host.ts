import { type Logger, PgQueueError } from '@pg-queue/common';
import type { EngineHost } from '../model/host.js';
import { PoolExecutor } from '../store/pool/pool-executor.js';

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

/** The host of an app whose managers are mocks. Any is accepted, and each statement commits by itself. */
export function mockHost(
  logger: Logger,
  manager: object = MISSING_MANAGER,
  pool: EngineHost['pool'] = () => undefined,
): EngineHost {
  return {
    logger,
    pool,
    listener: { config: {}, listen: true },
    isolationLevel: 'read committed',
    transactionOf: () => undefined,
    ambientTransaction: () => undefined,
    async transact(_, work, finish) {
      const sql = new PoolExecutor(pool);
      const value = await work(manager, sql);
      await finish?.(value, sql);
      return value;
    },
  };
}
