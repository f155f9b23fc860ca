import { parseOptions, text, unchecked } from '@pg-queue/common';
import type {
  DatabaseReport,
  JobDetails,
  JobSelections,
  LockRecord,
  QueueAdmin,
  QueueInsights,
  RestingSchedule,
  Schedule,
} from '@pg-queue/queue';
import { HIDDEN } from '../redaction/hidden-keys.js';
import type { Redactor } from '../redaction/redactor.js';
import { type JobRows, listJobs, preview, redactedJob } from './job-list.js';
import { Filters, refusal, SELECTION_RULES } from './selection.js';
import type { DashboardSources } from './sources.js';

export type Destination = Parameters<QueueInsights['obstacle']>[0];

/** What the page sends. It is an object, and whatever is called with its values checks them. */
export type Input = Record<string, unknown>;

type Answers<Source> = {
  [Name in keyof Source]: Source[Name] extends (...args: never[]) => Promise<infer Answer>
    ? Answer
    : never;
};
type Insights = Answers<QueueInsights>;
type Unchanged =
  | 'queues'
  | 'activity'
  | 'history'
  | 'flow'
  | 'processes'
  | 'deathListeners'
  | 'obstacle'
  | 'messageSchema';

/** What the page can read, by name. Everything of a job's own is redacted here. */
export interface Replies
  extends Pick<Insights, Unchanged>, Pick<Answers<JobSelections>, 'count' | 'effects'> {
  policy: Answers<QueueAdmin>['getPolicy'];
  subscriptions: Answers<QueueAdmin>['listSubscriptions'];
  groups: Insights['busiestGroups'];
  dead: Insights['deadGroups'];
  kinds: Replies['count'];
  jobs: JobRows;
  job: JobDetails | null;
  undone: JobDetails | null;
  schedules: {
    schedules: (Schedule & { payload: string })[];
    after: string | null;
    resting: RestingSchedule[];
  };
  locks: LockRecord[];
  health: DatabaseReport;
  check: Answers<DashboardSources['health']>['check'];
}

type Reads = { [Name in keyof Replies]: (input: Input) => Promise<Replies[Name]> };

const PAGED_RULES = { ...SELECTION_RULES, cursor: unchecked };
const SCHEDULES_RULES = { after: unchecked, text: text(1000) };
const SCHEDULES_PAGE = 100;
const SCHEDULES_SEARCHED = 5000;

export function createReads(
  sources: DashboardSources,
  redactor: Redactor,
  filters = new Filters(sources.admin, redactor),
): Reads {
  const { admin, insights, selections } = sources;
  return {
    queues: () => insights.queues(),
    activity: () => insights.activity(),
    history: (input) => insights.history(input),
    policy: ({ queue, ...options }) => admin.getPolicy(queue as string, options),
    job: ({ id }) => redactedJob(sources, redactor, id as string),
    flow: ({ id }) => insights.flow(id as string),
    processes: () => insights.processes(),
    subscriptions: () => admin.listSubscriptions(),
    groups: ({ queue }) => insights.busiestGroups(queue as string),
    kinds: ({ queue }) => selections.count({ queue: queue as string, state: 'unfinished' }, null),
    deathListeners: () => insights.deathListeners(),
    obstacle: (input) => insights.obstacle(input as { queue: string }),
    messageSchema: ({ id, name }) => insights.messageSchema(id as string, name as string),
    health: () => sources.health.report(),
    check: () => sources.health.check(),

    async locks(input) {
      if (!redactor.isActive) return admin.locks(input);
      if (input.prefix) throw refusal('With redaction on, keys are hidden and cannot be searched.');
      return (await admin.locks()).map((lock) => ({ ...lock, key: HIDDEN }));
    },

    async undone({ id }) {
      const undone = await insights.undoneBy(id as string);
      return undone === null ? null : redactedJob(sources, redactor, undone);
    },

    async jobs(input) {
      const { cursor, ...selection } = parseOptions(input, PAGED_RULES, 'jobs');
      return listJobs(sources, redactor, await filters.toList(selection), cursor);
    },

    async count(input) {
      const { cursor, ...selection } = parseOptions(input, PAGED_RULES, 'count');
      return selections.count(await filters.toActOn(selection), cursor);
    },

    async effects({ ids, ...input }) {
      if (Array.isArray(ids)) return selections.effects(ids as string[]);
      const selection = parseOptions(input, SELECTION_RULES, 'effects');
      return selections.effects(await filters.toActOn(selection));
    },

    async dead(input) {
      const found = await insights.deadGroups(input);
      // An error is redacted with its whole job at hand, since it may quote the payload.
      for (const group of redactor.isActive ? found.groups : []) {
        if (group.encoded) continue;
        const job = await redactedJob(sources, redactor, group.sampleId);
        const { message = null, code = null, cause = null } = job?.errors.at(-1) ?? {};
        Object.assign(group, { message, code, cause });
      }
      return found;
    },

    async schedules(input) {
      const { after, text = '' } = parseOptions(input, SCHEDULES_RULES, 'schedules');
      const isWanted = ({
        name,
        queue,
        group,
      }: Partial<Pick<Schedule, 'name' | 'queue' | 'group'>>): boolean =>
        [name, queue, group].join('\n').toLowerCase().includes(text.toLowerCase());
      const limit = text ? SCHEDULES_SEARCHED : SCHEDULES_PAGE + 1;
      const read = await sources.schedules.list({ after: after as string | undefined, limit });
      const found = read.filter(isWanted);
      const schedules = found.slice(0, SCHEDULES_PAGE).map((schedule) => ({
        ...schedule,
        payload: preview(redactor.payload(schedule.payload, schedule.queue)),
      }));
      const last = found.length > SCHEDULES_PAGE ? schedules.at(-1) : read[limit - 1];
      const resting = after ? [] : await insights.restingSchedules();
      return { schedules, resting: resting.filter(isWanted), after: last?.name ?? null };
    },
  };
}
