import { oneOf, parseOptions } from '../../../../common/src/index.js';
import { idArray, type QueueDatabase } from '../../database/queue-database.js';
import {
  type Activity,
  type History,
  HISTORY_RANGES,
  type HistoryRange,
} from '../../history/history.js';
import { isJobId } from '../../job/job-id.js';
import type { QueueRef } from '../../job/queue-definition.js';
import { readExactly } from '../read-exactly.js';
import { FILTER_RULES } from '../search/job-filter.js';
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
    return this.database.call('read_history', [queue, ...HISTORY_RANGES[range]]);
  }

  /** The last five minutes of each queue that did anything in them. */
  async activity(): Promise<Activity[]> {
    const queues = await this.database.call<Activity[]>('read_activity', []);
    // SQL sends only the spans that have a row, keyed by their position.
    return queues.map(({ completed, ...rest }) => ({
      ...rest,
      completed: Array.from({ length: ACTIVITY_SPANS }, (_, span) => completed[span] ?? 0),
    }));
  }

  /** The dead jobs of one queue or of all, grouped by their last error. */
  async deadGroups(options?: { queue?: QueueRef }): Promise<DeadGroups> {
    const { queue = null } = parseOptions(options, QUEUE_RULES, 'deadGroups');
    const found = await this.database.call<DeadGroups>('group_dead_jobs', [queue]);
    for (const group of found.groups) group.sampleAt = new Date(group.sampleAt).getTime();
    return found;
  }

  /** The graph of the flow that a job's `flowId` names. */
  async flow(id: string): Promise<FlowGraph> {
    return isJobId(id) ? this.database.call('get_flow', [id, MOST_NODES]) : { size: 0, nodes: [] };
  }

  /** The results of these jobs' steps, by job id. */
  stepResults(ids: readonly string[]): Promise<Partial<Record<string, unknown[]>>> {
    return readExactly(this.database, 'list_step_results', [idArray(ids.filter(isJobId))]);
  }

  /** The running processes, whether or not they work any queue. */
  processes(): Promise<LiveProcess[]> {
    return this.database.call('list_processes', []);
  }
}
