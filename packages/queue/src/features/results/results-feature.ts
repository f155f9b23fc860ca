import type { BackgroundService, Core, Feature } from '../../run/feature.js';
import { JobWatcher } from './job-watcher.js';

/** Following a job from any process, up to its result. */
export class ResultsFeature implements Feature {
  readonly watcher: JobWatcher;
  readonly callerLoops: BackgroundService[];

  constructor({ database, signals, logger }: Core) {
    this.watcher = new JobWatcher(database, signals, logger);
    this.callerLoops = [this.watcher.loop];
  }

  close(): void {
    this.watcher.close();
  }
}
