import {
  type CallerTransaction,
  integer,
  lastOptions,
  messageOf,
  parseOptions,
  PgQueueError,
  refuseExtra,
  shape,
  text,
  unchecked,
} from '@pg-queue/common';
import type { Enqueuer } from '../../enqueue/enqueuer.js';
import { type Enqueued, resultsOf } from '../../enqueue/job-sender.js';
import { type InputOf, queueName, queueOf, type QueueRef } from '../../model/queue-definition.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { withDates } from '../../store/time/with-dates.js';
import { listSchedules, pauseSchedule, runSchedule, setSchedule } from './calls.js';
import {
  checkSchedule,
  type Schedule,
  SCHEDULE_RULES,
  scheduleFor,
  scheduleName,
  type ScheduleOptions,
  type StoredSchedule,
  withEscapedPayload,
} from './schedule-options.js';
import { cronOrEvery, Timetable } from './timetable.js';

/** A schedule made at run time. */
export interface ScheduleDefinition<Queue extends QueueRef = QueueRef> extends ScheduleOptions<
  InputOf<Queue>
> {
  queue: Queue;
  /** Five fields, or six with seconds first. Give this or `every`. */
  cron?: string;
}

/** Options of `list`. Without them it gives every schedule. */
export interface ScheduleListOptions {
  queue?: QueueRef;
  /** Start after this name. */
  after?: string;
  limit?: number;
}

/** Names the transaction that a write joins, as for `enqueue`. */
type Joining = { manager?: unknown };

/** With the `stamp` that the schedule had when it was read, the call is refused if it has changed since. */
type Control = Joining & { stamp?: string };

const CONTROL_RULES = { manager: unchecked, stamp: text(20) };
const definitionShape = shape(
  { ...SCHEDULE_RULES, queue: unchecked, cron: unchecked, manager: unchecked },
  ['queue'],
);
const LIST_RULES = { queue: queueName, after: scheduleName, limit: integer(1, 1_000_000) };

/** Makes, controls and lists schedules. It needs only the database; running apps fire them. */
export class ScheduleService {
  constructor(
    private readonly database: QueueDatabase,
    /** Tells this process's scheduler, which then needs no notification. */
    private readonly onChange?: () => void,
    /** Finds the transaction that a write joins. */
    private readonly enqueuer?: Pick<Enqueuer, 'transactionFor'>,
  ) {}

  /** Creates or replaces a schedule. Repeating the call neither loses nor repeats a tick. */
  async upsert<Queue extends QueueRef>(
    name: string,
    definition: ScheduleDefinition<Queue> & Joining,
    joining?: Joining,
    ...extra: []
  ): Promise<void> {
    refuseExtra(extra, 'upsert', 'a name, a definition and options');
    const label = `upsert(${JSON.stringify(scheduleName(name, 'A schedule name'))})`;
    const { queue, cron, manager, ...options } = definitionShape(definition, label);
    const transaction = this.enqueuer?.transactionFor(joining ?? { manager }, 'upsert');
    const checked = checkSchedule(cron, options, label);
    this.database.charset.check({ ...options, name, queue: queueOf(queue), payload: null }, label);
    await this.set(name, await scheduleFor(name, queue as QueueRef, checked, label), transaction);
    this.tellScheduler(transaction);
  }

  /** Ends a schedule, and resolves to whether there was one. Jobs that it has enqueued stay. */
  async remove(name: string, ...rest: [options?: Joining]): Promise<boolean> {
    const options = lastOptions(rest, 'remove', 'a name and options');
    const transaction = this.enqueuer?.transactionFor(options, 'remove');
    return this.set(scheduleName(name, 'A schedule name'), null, transaction);
  }

  /** Gives a schedule's ticks no jobs until `resume`, through restarts and upserts. Resolves to whether it was running. */
  pause(name: string, ...rest: [options?: Control]): Promise<boolean> {
    return this.changePause('pause', name, rest);
  }

  /** Lets a schedule go on with its next tick. Resolves to whether it was paused. */
  resume(name: string, ...rest: [options?: Control]): Promise<boolean> {
    return this.changePause('resume', name, rest);
  }

  /** Enqueues a schedule's job now, even while it is paused. `overlap` applies, and its ticks do not move. */
  async runNow(name: string, ...rest: [options?: Control]): Promise<Enqueued> {
    const { via, ...named } = this.control('runNow', name, rest);
    const reply = accepted(name, await this.database.call(runSchedule, named, { via }));
    return resultsOf(reply)[0] as Enqueued;
  }

  /** The schedules in force, decorators' included, by name and with their next ticks. */
  async list(options?: ScheduleListOptions, ...extra: []): Promise<Schedule[]> {
    refuseExtra(extra, 'list', 'one object of options');
    const { queue = null, after = null, limit = null } = parseOptions(options, LIST_RULES, 'list');
    const { now, schedules } = await this.database.call(listSchedules, { queue, after, limit });
    const known = new Map<string, Upcoming>();
    return schedules.map((stored) => {
      const { cron, timeZone, startAt, endAt, paused } = withDates(
        stored,
        'startAt',
        'endAt',
        'lastRunAt',
        'nextRunAt',
      );
      const schedule = { ...stored, ...cronOrEvery(cron) };
      if (!schedule.nextRunAt) {
        const from = Math.max(now, Number(startAt) - 1);
        const key = `${from} ${timeZone} ${cron}`;
        if (!known.has(key)) known.set(key, upcoming(cron, timeZone, from));
        Object.assign(schedule, known.get(key));
      }
      schedule.ended ||=
        schedule.runsLeft === 0 || (!!endAt && Number(schedule.nextRunAt) > Number(endAt));
      return schedule.ended || paused ? { ...schedule, nextRunAt: null } : schedule;
    });
  }

  private async changePause(
    call: 'pause' | 'resume',
    name: string,
    rest: [options?: Control],
  ): Promise<boolean> {
    const { via, ...named } = this.control(call, name, rest);
    const change = { ...named, paused: call === 'pause' };
    const changed = accepted(name, await this.database.call(pauseSchedule, change, { via }));
    this.tellScheduler(via);
    return changed;
  }

  private control(
    call: string,
    name: string,
    rest: [options?: Control],
  ): { name: string; stamp?: string; via?: CallerTransaction } {
    const options = lastOptions(rest, call, 'a name and options');
    const { manager, stamp } = parseOptions(options, CONTROL_RULES, call);
    const via = this.enqueuer?.transactionFor({ manager }, call);
    return { name: scheduleName(name, 'A schedule name'), stamp, via };
  }

  private tellScheduler(transaction: CallerTransaction | undefined): void {
    if (transaction) transaction.afterCommit(() => this.onChange?.());
    else this.onChange?.();
  }

  private async set(
    name: string,
    schedule: StoredSchedule | null,
    via?: CallerTransaction,
  ): Promise<boolean> {
    const escaped = schedule && withEscapedPayload(schedule, this.database.charset);
    const changed = await this.database.call(setSchedule, { name, schedule: escaped }, { via });
    if (changed !== null) return changed;
    throw new PgQueueError(
      'INVALID_STATE',
      `The schedule "${name}" comes from a @JobSchedule of a running process. Change it in the code, or use another name.`,
    );
  }
}

function accepted<Reply>(name: string, reply: Reply | 'changed' | null): Reply {
  if (reply === null)
    throw new PgQueueError('INVALID_NAME', `There is no schedule named "${name}".`);
  if (reply !== 'changed') return reply;
  throw new PgQueueError(
    'INVALID_STATE',
    `The schedule "${name}" has been edited, paused, resumed or run by hand since it was read. Look at it again.`,
  );
}

type Upcoming = Pick<Schedule, 'nextRunAt' | 'error'>;

function upcoming(cron: string, timeZone: string, now: number): Upcoming {
  try {
    return { nextRunAt: new Date(new Timetable(cron, timeZone, 'schedule').after(now)) };
  } catch (error) {
    return { nextRunAt: null, error: messageOf(error) };
  }
}
