import type { Executor } from '@pg-queue/common';
import { type JobRef, parseJobRef } from '../../model/job-ref.js';
import type { QueueDatabase } from '../calls/queue-database.js';
import { findByKey } from './calls.js';

/** The id that `job` stands for, or null if it names no job. A given id is not looked up. */
export async function findJobId(
  database: QueueDatabase,
  job: JobRef,
  via?: Executor,
): Promise<string | null> {
  const { id, ...key } = parseJobRef(job);
  return key.key === null ? id : database.call(findByKey, key, { via });
}
