import { AsyncLocalStorage } from 'node:async_hooks';
import type { DataSource } from 'typeorm';
import type { Logger } from '@pg-queue/common';

type Runner = <T>(work: () => T) => T;

const runners = new WeakMap<DataSource, Runner>();

/**
 * Runs `work` so that its reads go to the primary unless they ask for a replica. With `replication`,
 * TypeORM sends `find` and query builders to a replica, which may lack a change just notified.
 */
export function readFromPrimary<T>(dataSource: DataSource, logger: Logger, work: () => T): T {
  if (!(dataSource.options as { replication?: object }).replication) return work();
  const run = runners.get(dataSource) ?? redirectReads(dataSource, logger);
  runners.set(dataSource, run);
  return run(work);
}

/** TypeORM asks this one method where a read goes, and has no setting for a single call. */
function redirectReads(dataSource: DataSource, logger: Logger): Runner {
  const reads = new AsyncLocalStorage<{ wasAsked?: boolean }>();
  const usualMode = dataSource.defaultReplicationModeForReads?.bind(dataSource);
  dataSource.defaultReplicationModeForReads = () => {
    const read = reads.getStore();
    if (read) read.wasAsked = true;
    return read ? 'master' : usualMode();
  };

  const trial = { wasAsked: false };
  const check = (): void => {
    if (trial.wasAsked) return;
    logger.warn(
      "This version of TypeORM does not let us send a cache's reads to the primary, so a cache may " +
        "keep a replica's old value. In its load, read through createQueryRunner('master').",
    );
  };
  const builder = dataSource.createQueryBuilder().select('1').fromDummy();
  reads.run(trial, () => builder.getRawOne()).then(check, check);
  return (work) => reads.run({}, work);
}
