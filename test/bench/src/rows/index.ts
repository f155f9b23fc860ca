import { channels } from './channels.js';
import { conditions } from './conditions.js';
import { endurance } from './endurance.js';
import { flowControl } from './flow-control.js';
import { flows } from './flows.js';
import { layers } from './layers.js';
import { notifications } from './notifications.js';
import type { Row } from './row.js';
import { sharedState } from './shared-state.js';
import { onSlowDisk } from './slow-disk.js';
import { sql } from './sql.js';
import { throughput } from './throughput.js';
import { topics } from './topics.js';
import { workflows } from './workflows.js';
import { writes } from './writes.js';

const ON_OWN_DISK: Record<string, Row[]> = {
  throughput,
  writes,
  layers,
  topics,
  workflows,
  notifications,
  channels,
  'shared-state': sharedState,
  endurance,
  conditions,
  'flow-control': flowControl,
  flows,
  sql,
};

/** Each is one table in the docs, and can be named on the command line. */
export const SECTIONS: Record<string, Row[]> = {
  ...ON_OWN_DISK,
  'slow-disk': onSlowDisk(Object.values(ON_OWN_DISK).flat()),
};

export const ROWS = Object.values(SECTIONS).flat();
