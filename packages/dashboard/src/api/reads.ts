import { parseOptions, unchecked } from '@pg-queue/common';
import type {
  Activity,
  BusiestGroups,
  DatabaseReport,
  DeadGroups,
  ExplainedStats,
  FlowGraph,
  History,
  JobDetails,
  JobKey,
  LiveProcess,
  MatchCount,
  QueuePolicy,
  RestingSchedule,
  Schedule,
  SurveyedStats,
  TopicSubscription,
} from '@pg-queue/queue';
import type { Redactor } from '../redaction/redactor.js';
import { type JobRows, listJobs, preview, redactedJob, rowOf } from './job-list.js';
import { filterFor, filterToActOn, refusal, SELECTION_RULES } from './selection.js';
import type { DashboardSources } from './sources.js';

/** What the page sends. It is an object, and whatever is called with its values checks them. */
export type Input = Record<string, unknown>;

/** What the page can read, by name. Everything of a job's own is redacted here. */
export interface Replies {
  queues: ExplainedStats<SurveyedStats>[];
  activity: Activity[];
  history: History;
  policy: QueuePolicy;
  jobs: JobRows;
  groups: BusiestGroups;
  count: MatchCount;
  subscriptions: TopicSubscription[];
  job: JobDetails | null;
  flow: FlowGraph;
  dead: DeadGroups;
  schedules: {
    schedules: (Schedule & { payload: string })[];
    after: string | null;
    resting: RestingSchedule[];
  };
  processes: LiveProcess[];
  health: DatabaseReport;
}

type Reads = { [Name in keyof Replies]: (input: Input) => Promise<Replies[Name]> };

const PAGED_RULES = { ...SELECTION_RULES, cursor: unchecked };
const SCHEDULES_PAGE = 100;

export function createReads(sources: DashboardSources, redactor: Redactor): Reads {
  const { admin, insights } = sources;
  return {
    queues: () => insights.queues(),
    activity: () => insights.activity(),
    history: (input) => insights.history(input),
    policy: ({ queue }) => admin.getPolicy(queue as string),
    job: ({ id }) => redactedJob(sources, redactor, id as string),
    flow: ({ id }) => insights.flow(id as string),
    processes: () => insights.processes(),
    subscriptions: () => admin.listSubscriptions(),
    groups: ({ queue }) => insights.busiestGroups(queue as string),
    health: () => sources.health.report(),

    async jobs({ key, ...input }) {
      const { cursor, ...selection } = parseOptions(input, PAGED_RULES, 'jobs');
      if (key === undefined) {
        return listJobs(sources, redactor, await filterFor(admin, redactor, selection), cursor);
      }
      if (redactor.isActive)
        throw refusal('With redaction on, keys are hidden and cannot be searched.');
      const { queue, group } = selection;
      if (!queue) throw refusal('Choose the queue in which to look for this key.');
      const job = await admin.getJob({
        queue,
        key,
        ...(group !== undefined && { group }),
      } as JobKey);
      return { jobs: job ? [rowOf(job)] : [], cursor: null };
    },

    async count(input) {
      const { cursor, ...selection } = parseOptions(input, PAGED_RULES, 'count');
      return sources.selections.count(await filterToActOn(admin, redactor, selection), cursor);
    },

    async dead(input) {
      const found = await insights.deadGroups(input);
      // An error is redacted with its whole job at hand, since it may quote the payload.
      for (const group of redactor.isActive ? found.groups : []) {
        if (group.encoded) continue;
        const job = await redactedJob(sources, redactor, group.sampleId);
        group.message = job?.errors.at(-1)?.message ?? null;
      }
      return found;
    },

    async schedules({ after }) {
      const limit = SCHEDULES_PAGE + 1;
      const found = await sources.schedules.list({ after: after as string | undefined, limit });
      const schedules = found.slice(0, SCHEDULES_PAGE).map((schedule) => ({
        ...schedule,
        payload: preview(redactor.payload(schedule.payload, schedule.queue)),
      }));
      const resting = after ? [] : await insights.restingSchedules();
      return {
        schedules,
        resting,
        after: (found.length === limit && schedules.at(-1)?.name) || null,
      };
    },
  };
}
