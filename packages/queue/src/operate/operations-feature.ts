import type { BackgroundService, Core, Feature } from '../run/feature.js';
import { QueueAdmin } from './admin/queue-admin.js';
import { HistoryRecorder } from './history/history-recorder.js';
import { Maintenance } from './maintenance/maintenance.js';

/** What keeps the queue in order and lets operators see into it. */
export class OperationsFeature implements Feature {
  static readonly provides = [QueueAdmin];
  readonly services: object[];
  readonly workLoops: BackgroundService[];

  constructor(core: Core) {
    const { database, outcomes$, logger } = core;
    this.services = [new QueueAdmin(database, core)];
    this.workLoops = [new Maintenance(core), new HistoryRecorder(database, outcomes$, logger)];
  }
}
