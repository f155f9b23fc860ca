import { PgQueueError } from '../../../../common/src/index.js';
import type { JobDetails, QueueAdmin } from '../../../../queue/src/index.js';

export async function findJob(admin: QueueAdmin, id: string): Promise<JobDetails> {
  const job = await admin.getJob(id);
  if (job) return job;
  throw new PgQueueError('JOB_NOT_FOUND', `There is no job ${id}, or it is no longer kept.`);
}
