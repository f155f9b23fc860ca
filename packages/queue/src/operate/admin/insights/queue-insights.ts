import { oneOf, parseOptions } from '@pg-queue/common';
import { isJobId } from '../../../model/job-id.js';
import type { QueueRef } from '../../../model/queue-definition.js';
import type { QueueDatabase } from '../../../store/calls/queue-database.js';
import { readActivity, readHistory } from '../../history/calls.js';
import {
  type Activity,
  type History,
  HISTORY_RANGES,
  type HistoryRange,
} from '../../history/history.js';
import { FILTER_RULES } from '../search/job-filter.js';
import { getFlow, groupDeadJobs, listProcesses, listStepResults } from './calls.js';
import type { DeadGroups, FlowGraph, LiveProcess } from './insights.js';

const QUEUE_RULES = { queue: FILTER_RULES.queue };
const HISTORY_RULES = {
  ...QUEUE_RULES,
  range: oneOf(Object.keys(HISTORY_RANGES) as HistoryRange[]),
};
const MOST_NODES = 300;
const ACTIVITY_SPANS = 30;

/** Read-only summaries for operators' tools. Each takes bounded time, however many jobs there are. */
export class QueueInsights {
  constructor(private readonly database: QueueDatabase) {}

  /** Throughput, failures and times of one queue or of all. The default range is an hour. */
  async history(options?: { queue?: QueueRef; range?: HistoryRange }): Promise<History> {
    const { queue = '', range = '1h' } = parseOptions(options, HISTORY_RULES, 'history');
    const [step, points] = HISTORY_RANGES[range];
    return this.database.call(readHistory, { queue, step, points });
  }

  /** The last five minutes of each queue that did anything in them. */
  async activity(): Promise<Activity[]> {
    const queues = await this.database.call(readActivity, {});
    return queues.map(({ completed, ...rest }) => ({
      ...rest,
      completed: Array.from({ length: ACTIVITY_SPANS }, (_, span) => completed[span] ?? 0),
    }));
  }

  /** The dead jobs of one queue or of all, grouped by their last error. */
  async deadGroups(options?: { queue?: QueueRef }): Promise<DeadGroups> {
    const { queue = null } = parseOptions(options, QUEUE_RULES, 'deadGroups');
    const found = await this.database.call(groupDeadJobs, { queue });
    for (const group of found.groups) group.sampleAt = new Date(group.sampleAt).getTime();
    return found;
  }

  /** The graph of the flow that a job's `flowId` names. */
  async flow(id: string): Promise<FlowGraph> {
    return isJobId(id)
      ? this.database.call(getFlow, { id, limit: MOST_NODES })
      : { size: 0, nodes: [] };
  }

  /** The results of these jobs' steps, by job id. */
  stepResults(ids: readonly string[]): Promise<Partial<Record<string, unknown[]>>> {
    return this.database.call(listStepResults, { ids: ids.filter(isJobId) });
  }

  /** The running processes, whether or not they work any queue. */
  processes(): Promise<LiveProcess[]> {
    return this.database.call(listProcesses, {});
  }
}
