import { parseOptions, unchecked } from '@pg-queue/common';
import type {
  Activity,
  DatabaseReport,
  DeadGroups,
  FlowGraph,
  History,
  JobDetails,
  LiveProcess,
  QueuePolicy,
  QueueStats,
  Schedule,
} from '@pg-queue/queue';
import type { Redactor } from '../redaction/redactor.js';
import { type JobRows, listJobs, preview } from './job-list.js';
import { filterFor, SELECTION_RULES } from './selection.js';
import type { DashboardSources } from './sources.js';

/** What the page sends. It is an object, and whatever is called with its values checks them. */
export type Input = Record<string, unknown>;

/** What the page can read, by name. Everything of a job's own is redacted here. */
export interface Replies {
  queues: QueueStats[];
  activity: Activity[];
  history: History;
  policy: QueuePolicy;
  jobs: JobRows;
  job: JobDetails | null;
  flow: FlowGraph;
  dead: DeadGroups;
  schedules: { schedules: (Schedule & { payload: string })[]; after: string | null };
  processes: LiveProcess[];
  health: DatabaseReport;
}

type Reads = { [Name in keyof Replies]: (input: Input) => Promise<Replies[Name]> };

const SCHEDULES_PAGE = 100;

export function createReads(sources: DashboardSources, redactor: Redactor): Reads {
  const { admin, insights } = sources;
  return {
    queues: () => admin.queues(),
    activity: () => insights.activity(),
    history: (input) => insights.history(input),
    policy: ({ queue }) => admin.getPolicy(queue as string),
    flow: ({ id }) => insights.flow(id as string),
    processes: () => insights.processes(),
    health: () => sources.health.report(),

    async jobs(input) {
      const rules = { ...SELECTION_RULES, cursor: unchecked };
      const { cursor, ...selection } = parseOptions(input, rules, 'jobs');
      const filter = await filterFor(admin, selection);
      return listJobs(sources, redactor, { ...filter, cursor: cursor as string | undefined });
    },

    async job({ id }) {
      const job = await admin.getJob(id as string);
      return job && redactor.job(job);
    },

    async dead(input) {
      const found = await insights.deadGroups(input);
      // An error is redacted with its whole job at hand, since it may quote the payload.
      for (const group of redactor.isActive ? found.groups : []) {
        const job = await admin.getJob(group.sampleId);
        group.message = (job && redactor.job(job).errors.at(-1)?.message) ?? null;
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
      return { schedules, after: (found.length === limit && schedules.at(-1)?.name) || null };
    },
  };
}
