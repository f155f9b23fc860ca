import { oneOf, parseOptions, shape, text } from '@pg-queue/common';
import { cronOrEvery } from '../../../features/schedules/timetable.js';
import { isJobId } from '../../../model/job-ref.js';
import { queueName, type QueueRef } from '../../../model/queue-definition.js';
import type { QueueDatabase } from '../../../store/calls/queue-database.js';
import { readActivity, readHistory } from '../../history/calls.js';
import {
  type Activity,
  type History,
  HISTORY_RANGES,
  type HistoryRange,
} from '../../history/history.js';
import { FILTER_RULES, MATCH_RULES } from '../search/job-filter.js';
import {
  busiestGroups,
  type BusiestGroups,
  type DeadGroups,
  type DeathListener,
  type FlowGraph,
  getFlow,
  groupDeadJobs,
  listDeathListeners,
  listProcesses,
  listRestingSchedules,
  listRestraints,
  listStepResults,
  type LiveProcess,
  messageSchema,
  obstacleTo,
  type RestingSchedule,
  type SurveyedStats,
  surveyQueues,
  undoneBy,
} from './calls.js';
import { jobIds } from './job-selections.js';
import { needsRestraints, whyBehind } from './why-behind.js';

/** Where a job waits. */
export interface Destination {
  queue: string;
  group?: string | null;
  kind?: string | null;
}

const QUEUE_RULES = { queue: FILTER_RULES.queue };
const HISTORY_RULES = {
  ...QUEUE_RULES,
  range: oneOf(Object.keys(HISTORY_RANGES) as HistoryRange[]),
};
const DEAD_RULES = {
  ...QUEUE_RULES,
  from: shape({ ...QUEUE_RULES, id: FILTER_RULES.parent }, ['queue', 'id']),
  known: jobIds,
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

  /** The dead jobs of one queue or of all, grouped by their last error. Give `next` as `from` for more. */
  async deadGroups(options?: {
    queue?: QueueRef;
    from?: DeadGroups['next'];
    known?: string[];
  }): Promise<DeadGroups> {
    const { queue = null, from, known = [] } = parseOptions(options, DEAD_RULES, 'deadGroups');
    const found = await this.database.call(groupDeadJobs, {
      queue,
      fromQueue: from?.queue ?? null,
      before: from?.id ?? null,
      known,
    });
    for (const group of found.groups) group.sampleAt = new Date(group.sampleAt).getTime();
    return found;
  }

  /** The graph of the flow that a job's `flowId` names. */
  async flow(id: string): Promise<FlowGraph> {
    return isJobId(id)
      ? this.database.call(getFlow, { id, limit: MOST_NODES })
      : { size: 0, blockers: [], nodes: [] };
  }

  /** The id of the job whose steps this one undid. A compensating job is not kept once it has completed. */
  async undoneBy(id: string): Promise<string | null> {
    return isJobId(id) ? this.database.call(undoneBy, { id }) : null;
  }

  deathListeners(): Promise<DeathListener[]> {
    return this.database.call(listDeathListeners, {});
  }

  /** The results of these jobs' steps, by job id. */
  stepResults(ids: readonly string[]): Promise<Partial<Record<string, unknown[]>>> {
    return this.database.call(listStepResults, { ids: ids.filter(isJobId) });
  }

  /** The stats of one queue or of all. Unless `isQuick` is false, it estimates more rather than take long. */
  async queues(only?: QueueRef, isQuick = true): Promise<SurveyedStats[]> {
    const queue = only === undefined ? null : queueName(only);
    const all = await this.database.call(surveyQueues, { queue, isQuick });
    const queues = all.filter(needsRestraints).map((stats) => stats.queue);
    const found = queues.length > 0 ? await this.database.call(listRestraints, { queues }) : {};
    const restraints = new Map(Object.entries(found));
    for (const stats of all) stats.whyBehind = whyBehind(stats, restraints.get(stats.queue));
    return all;
  }

  /** For an action that is meant to start such jobs: what keeps them from starting, if anything. */
  async obstacle({ queue, group, kind }: Destination): Promise<string | null> {
    const checked = parseOptions(
      { group: group ?? undefined, kind: kind ?? undefined },
      MATCH_RULES,
      'obstacle',
    );
    return this.database.call(obstacleTo, {
      queue: queueName(queue),
      group: checked.group ?? '',
      kind: checked.kind ?? null,
    });
  }

  /** The JSON Schema of a message that a job has waited for, or null if it is not known here. */
  async messageSchema(id: string, name: string): Promise<object | null> {
    const named = { id: FILTER_RULES.parent(id, 'id'), name: text(500)(name, 'name') };
    const { result } = await this.database.call(messageSchema, named);
    return typeof result === 'object' ? result : null;
  }

  async busiestGroups(queue: QueueRef): Promise<BusiestGroups> {
    return this.database.call(busiestGroups, { queue: queueName(queue) });
  }

  async restingSchedules(): Promise<RestingSchedule[]> {
    const resting = await this.database.call(listRestingSchedules, {});
    return resting.map((schedule) => ({ ...schedule, ...cronOrEvery(schedule.cron) }));
  }

  /** The running processes, whether or not they work any queue. */
  processes(): Promise<LiveProcess[]> {
    return this.database.call(listProcesses, {});
  }
}
