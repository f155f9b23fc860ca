import * as Sentry from '@sentry/node';
import type { PgQueueOptions } from 'nestjs-pg-queue';

export const options: PgQueueOptions = {
  around: (_job, next) => Sentry.withIsolationScope(next),
  onError(error, job) {
    Sentry.captureException(error, {
      level: job.attempt < job.maxAttempts ? 'warning' : 'error',
      tags: { queue: job.queue, tenant: job.group },
      extra: { jobId: job.id, attempt: job.attempt },
    });
  },
};
