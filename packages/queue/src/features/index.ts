import { FlowsFeature } from './flows/flows-feature.js';
import { LocksFeature } from './locks/locks.js';
import { ResultsFeature } from './results/results-feature.js';
import { SchedulesFeature } from './schedules/schedules-feature.js';
import { StoredChannelsFeature } from './stored-channels/stored-channels-feature.js';
import { TopicsFeature } from './topics/topics-feature.js';
import { ValuesFeature } from './values/shared-values.js';
import { WorkflowsFeature } from './workflows/workflows-feature.js';

/**
 * A new feature is a new folder, and an entry here. The list has no type of its own, so that the
 * package's typings name each class, and so load what it adds to the public types.
 */
export const FEATURES = [
  WorkflowsFeature,
  FlowsFeature,
  ResultsFeature,
  SchedulesFeature,
  TopicsFeature,
  StoredChannelsFeature,
  ValuesFeature,
  LocksFeature,
];
