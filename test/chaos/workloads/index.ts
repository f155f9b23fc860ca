import * as channels from './channels.js';
import * as control from './control.js';
import * as deaths from './deaths.js';
import * as keys from './keys.js';
import * as locks from './locks.js';
import * as multiStep from './multi-step.js';
import * as plain from './plain.js';
import * as topics from './topics.js';
import * as workflows from './workflows.js';
import type { Workload } from './workload.js';

export const WORKLOADS: Workload[] = [
  plain,
  keys,
  channels,
  control,
  deaths,
  locks,
  multiStep,
  topics,
  workflows,
].flatMap(Object.values);
