import {
  type Charset,
  type Duration,
  duration,
  encodeJson,
  integer,
  MethodMetadata,
  oneOf,
  parseOptions,
  PgQueueError,
  record,
  text,
  unchecked,
} from '@pg-queue/common';
import { checkSchemas, withKind } from '../../enqueue/job-drafter.js';
import {
  JOB_RULES,
  type JobOptions,
  type StoredOptions,
  storedOptions,
} from '../../model/enqueue-options.js';
import { timeCheck } from '../../model/option-checks.js';
import { queueOf, type QueueRef, schemaOf } from '../../model/queue-definition.js';
import { misleadingStep } from './cron-syntax.js';
import { cronOrEvery, intervalText, Timetable } from './timetable.js';

/** Which of the ticks that passed while nothing ran still get a job. */
export type MissedTicks = 'latest' | 'skip' | 'all';

/** Whether a tick gets a job while the schedule's last job still waits or runs. */
export type Overlap = 'allow' | 'skip';

/** Options of a schedule, and of the jobs that it enqueues. */
export interface ScheduleOptions<Input = unknown> extends Pick<
  JobOptions,
  | 'kind'
  | 'group'
  | 'priority'
  | 'maxAttempts'
  | 'backoff'
  | 'keepFor'
  | 'orderingKey'
  | 'meta'
  | 'tags'
> {
  /** A job that has not ended this long after it was enqueued is dead. */
  deadline?: Duration;
  /** In place of a cron expression: the time between ticks. They count from `startAt`, or else from 1970. */
  every?: Duration;
  /** For a cron expression: an IANA zone. Default `'UTC'`. */
  timeZone?: string;
  /** No earlier tick gets a job: a `Date`, or ISO 8601 text with its offset. */
  startAt?: Date | string;
  /** No later tick gets a job. */
  endAt?: Date | string;
  /** How many ticks get a job. */
  limit?: number;
  /** Up to 64 KiB of JSON. Default `{}`. */
  payload?: Input;
  /** Default `'latest'`. */
  missed?: MissedTicks;
  /** Default `'allow'`. */
  overlap?: Overlap;
}

/** A checked schedule, as store_schedule reads it. */
export interface StoredSchedule {
  queue: string;
  /** Or an interval; see `intervalText`. */
  cron: string;
  timeZone: string;
  startAt?: string;
  endAt?: string;
  limit?: number;
  missed: MissedTicks;
  /** As text, since jsonb refuses NUL. */
  payloadJson: string;
  options: StoredOptions;
}

/** A schedule whose name and queue are not yet known. */
type CheckedSchedule = Omit<StoredSchedule, 'queue'> & { overlap: Overlap };

/** One statement enqueues the jobs of thousands of schedules. */
const MAX_PAYLOAD_BYTES = 64 * 1024;

export const scheduleName = text(500, 'INVALID_NAME');

export const SCHEDULE_RULES = {
  every: duration(100),
  timeZone: text(100),
  startAt: timeCheck.rule,
  endAt: timeCheck.rule,
  limit: integer(1, 1_000_000_000),
  payload: unchecked,
  missed: oneOf<MissedTicks>(['latest', 'skip', 'all']),
  overlap: oneOf<Overlap>(['allow', 'skip']),
  deadline: duration(),
  kind: JOB_RULES.kind,
  backoff: JOB_RULES.backoff,
  group: JOB_RULES.group,
  priority: JOB_RULES.priority,
  maxAttempts: JOB_RULES.maxAttempts,
  keepFor: JOB_RULES.keepFor,
  orderingKey: JOB_RULES.orderingKey,
  meta: JOB_RULES.meta,
  tags: JOB_RULES.tags,
};

/** Checks all of a schedule but its queue. `name` is for errors. */
export function checkSchedule(
  expression: unknown,
  options: unknown,
  name: string,
): CheckedSchedule {
  const parsed = parseOptions(options, SCHEDULE_RULES, name);
  const {
    every,
    timeZone = 'UTC',
    startAt,
    endAt,
    limit,
    missed = 'latest',
    overlap = 'allow',
    payload = {},
    ...jobOptions
  } = parsed;
  const refuse = (problem: string): never => {
    throw new PgQueueError('INVALID_OPTION', `${name} ${problem}`);
  };
  if ((every === undefined) === (expression === undefined)) {
    refuse("needs either a cron expression, such as '30 2 * * *', or every, such as '90m'.");
  }
  if (every && parsed.timeZone)
    refuse('has a timeZone, which does not change the ticks of every. Use startAt.');
  const start = startAt === undefined ? undefined : Date.parse(startAt);
  const cron = every ? intervalText(every, start ?? 0) : text(1000)(expression, `${name}.cron`);
  // Any expression that fires at all does so after any date.
  const first = new Timetable(cron, timeZone, name).after(
    start === undefined ? Date.now() : start - 1,
  );
  if (!every) {
    const problem = cronOrEvery(cron).every ? 'It is no cron expression.' : misleadingStep(cron);
    if (problem)
      refuse(
        `has the cron "${cron}". ${problem} Use the option every, as in { every: '90m' }, or list the values.`,
      );
  }
  // An end that has merely passed is no error, or a decorator's would fail the next boot.
  if (startAt && endAt && first > Date.parse(endAt))
    refuse('has no tick between startAt and endAt.');
  return {
    cron,
    timeZone,
    startAt,
    endAt,
    limit,
    missed,
    overlap,
    payloadJson: encodeJson(payload, { subject: `${name}.payload`, maxBytes: MAX_PAYLOAD_BYTES }),
    options: storedOptions(jobOptions, JOB_RULES, name) ?? {},
  };
}

/** The same schedule, with a payload that a database which is not UTF8 can hold. */
export function withEscapedPayload(schedule: StoredSchedule, charset: Charset): StoredSchedule {
  return { ...schedule, payloadJson: charset.escape(schedule.payloadJson) };
}

/** Gives a schedule its queue, whose schema must accept the payload. */
export async function scheduleFor(
  name: string,
  ref: QueueRef,
  { overlap, ...schedule }: CheckedSchedule,
  label: string,
): Promise<StoredSchedule> {
  const queue = queueOf(ref);
  const draft = { queue, json: schedule.payloadJson, options: undefined, schema: schemaOf(ref) };
  await checkSchemas([draft], () => label);
  const options = withKind(ref, schedule.options) as StoredOptions;
  if (overlap === 'allow') return { ...schedule, queue, options };
  // A unique key is taken for just as long as its job waits or runs.
  return { ...schedule, queue, options: { ...options, dedupe_key: `u$schedule:${name}` } };
}

/** A schedule that is in force. */
export interface Schedule {
  name: string;
  queue: string;
  kind: string | null;
  /** Null if it has `every`. */
  cron: string | null;
  /** In milliseconds. Null if it has `cron`. */
  every: number | null;
  timeZone: string;
  startAt: Date | null;
  endAt: Date | null;
  limit: number | null;
  /** How many more jobs its `limit` allows. */
  runsLeft: number | null;
  /** Its `endAt` or `limit` leaves it no tick. */
  ended: boolean;
  missed: MissedTicks;
  overlap: Overlap;
  paused: boolean;
  payload: unknown;
  group: string | null;
  /** Whether it comes from a `@JobSchedule`. */
  declared: boolean;
  /** The last tick that got a job. */
  lastRunAt: Date | null;
  /** The next tick, or null while it is paused, has ended or has an `error`. */
  nextRunAt: Date | null;
  /** Changes when it is edited, paused, resumed or run by hand. Give it to a call that must act on just what was read. */
  stamp: string;
  /** Why the stored expression or time zone cannot be read. */
  error?: string;
}

/** Options of `@JobSchedule`. */
export interface JobScheduleOptions extends ScheduleOptions {
  /** Identifies the schedule across deployments. Default: `queue` or `queue:kind`, then `queue#2` and so on. */
  name?: string;
}

interface JobScheduleEntry {
  name: string | undefined;
  schedule: CheckedSchedule;
}

export const JOB_SCHEDULES = new MethodMetadata<JobScheduleEntry>('JobSchedule');

/**
 * Beside a `@JobHandler`, enqueues one job for each tick of `cron`, for the whole cluster.
 * It takes five fields, or six with seconds first.
 */
export function JobSchedule(cron: string, options?: JobScheduleOptions): MethodDecorator;
/** The same for an interval: `@JobSchedule({ every: '90m' })`. */
export function JobSchedule(options: JobScheduleOptions & { every: Duration }): MethodDecorator;
export function JobSchedule(first: unknown, second?: unknown): MethodDecorator {
  const hasNoCron = typeof first === 'object' && second === undefined;
  const [cron, options = {}] = hasNoCron ? [undefined, first] : [first, second];
  const { name, ...rest } = record(options, 'The options of @JobSchedule');
  const entry = {
    name: name === undefined ? undefined : scheduleName(name, '@JobSchedule.name'),
    schedule: checkSchedule(cron, rest, '@JobSchedule'),
  };
  return (target, key) => JOB_SCHEDULES.add(target, key, entry);
}
