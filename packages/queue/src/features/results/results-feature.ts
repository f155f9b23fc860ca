import type { Observable } from 'rxjs';
import { refuseExtra } from '@pg-queue/common';
import type { JobKey } from '../../model/job-ref.js';
import type { JobId } from '../../model/job.js';
import type { QueueDefinition } from '../../model/queue-definition.js';
import type { BackgroundService, Core, Feature } from '../../run/feature.js';
import { awaitResult, type ResultOptions } from './await-result.js';
import { type JobUpdate, JobWatcher } from './job-watcher.js';

declare module '../../run/feature.js' {
  interface FeatureQueue<Via> extends Pick<ResultsFeature, 'result' | 'watch'> {}
}

type JobOf<Result> = JobId<Result> | JobKey<string | QueueDefinition<unknown, Result, unknown>>;

/** Following a job from any process, up to its result. */
export class ResultsFeature implements Feature {
  static readonly queueMethods = ['result', 'watch'];
  readonly watcher: JobWatcher;
  readonly callerLoops: BackgroundService[];

  constructor({ database, signals, logger, enqueuer }: Core) {
    this.watcher = new JobWatcher(database, signals, logger, (job) => enqueuer.withGroup(job));
    this.callerLoops = [this.watcher.loop];
  }

  /**
   * What the job's handler returned, on whichever process. Rejects with `JOB_DEAD`, `JOB_CANCELLED`
   * or `JOB_NOT_FOUND`.
   */
  async result<Result = unknown>(
    job: JobOf<Result>,
    options?: ResultOptions,
    ...extra: []
  ): Promise<Result> {
    refuseExtra(extra, 'result', 'a job and options');
    return awaitResult(job, this.watcher.watch(job), options) as Promise<Result>;
  }

  /** The job's state and progress, now and on each change. It completes when the job ends, and fails with `CLOSED` just before HTTP closes. */
  watch<Result = unknown>(job: JobOf<Result>, ...extra: []): Observable<JobUpdate<Result>> {
    refuseExtra(extra, 'watch', 'only an id or a key');
    return this.watcher.stream(job) as Observable<JobUpdate<Result>>;
  }

  close(): void {
    this.watcher.close();
  }
}
