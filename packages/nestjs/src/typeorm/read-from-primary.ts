import { AsyncLocalStorage } from 'node:async_hooks';
import type { DataSource } from 'typeorm';

type Runner = <T>(work: () => T) => T;

const runners = new WeakMap<DataSource, Runner>();

/**
 * Runs `work` so that its reads go to the primary unless they ask for a replica. With `replication`,
 * TypeORM sends `find` and query builders to a replica, which may lack a change just notified.
 */
export function readFromPrimary<T>(dataSource: DataSource, work: () => T): T {
  if (!(dataSource.driver as { isReplicated?: boolean }).isReplicated) return work();
  const run = runners.get(dataSource) ?? redirectReads(dataSource);
  runners.set(dataSource, run);
  return run(work);
}

/** TypeORM asks this one method where a read goes, and has no setting for a single call. */
function redirectReads(dataSource: DataSource): Runner {
  const mode = new AsyncLocalStorage<'master'>();
  const usualMode = dataSource.defaultReplicationModeForReads.bind(dataSource);
  dataSource.defaultReplicationModeForReads = () => mode.getStore() ?? usualMode();
  return (work) => mode.run('master', work);
}
