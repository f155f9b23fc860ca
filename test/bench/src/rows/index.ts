import { conditions } from './conditions.js';
import { endurance } from './endurance.js';
import { flowControl } from './flow-control.js';
import { flows } from './flows.js';
import { notifications } from './notifications.js';
import type { Row } from './row.js';
import { throughput } from './throughput.js';

/** Each is one table in the docs, and can be named on the command line. */
export const SECTIONS: Record<string, Row[]> = {
  throughput,
  notifications,
  endurance,
  conditions,
  'flow-control': flowControl,
  flows,
};

export const ROWS = Object.values(SECTIONS).flat();
