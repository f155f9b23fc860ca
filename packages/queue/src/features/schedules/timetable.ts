import { Cron, CronDate } from 'croner';
import { invalidOption, messageOf, PgQueueError } from '@pg-queue/common';
import { forCroner } from './cron-syntax.js';

/** An interval is stored in the place of a cron expression, with the time of one of its ticks. */
export function intervalText(everyMs: number, tick: number): string {
  return `@every ${everyMs} from ${tick}`;
}

function intervalOf(stored: string): { everyMs: number; tick: number } | undefined {
  const [, everyMs, tick] = /^@every ([1-9]\d*) from (-?\d+)$/.exec(stored) ?? [];
  return everyMs ? { everyMs: Number(everyMs), tick: Number(tick) } : undefined;
}

/** A stored expression as the option that it came from. */
export function cronOrEvery(stored: string): { cron: string | null; every: number | null } {
  const every = intervalOf(stored)?.everyMs ?? null;
  return { cron: every ? null : stored, every };
}

/** The ticks of an interval, or of a cron expression in a time zone, as epoch milliseconds. */
export class Timetable {
  private readonly interval: ReturnType<typeof intervalOf>;
  private readonly cron?: Cron;
  /** For times of day in a zone: the same expression on a clock that never changes. */
  private readonly wallCron?: Cron;

  /** Refuses what cannot be read, naming it as an option of `name`. */
  constructor(
    private readonly expression: string,
    private readonly timeZone: string,
    private readonly name: string,
  ) {
    this.interval = intervalOf(expression);
    if (this.interval) return;
    const pattern = forCroner(expression);
    try {
      this.cron = new Cron(pattern, {
        timezone: timeZone,
        mode: '5-or-6-parts',
        // "30 1,13 * * *" names times of day too, so each of them fires once when the clocks change.
        fixedTimeRule: 'no-wildcard',
      });
    } catch (error) {
      throw this.invalidCron(messageOf(error));
    }
    // Croner would take text with a colon for a single date.
    if (this.cron.getOnce()) throw this.invalidCron('It is a date: enqueue a job with runAt.');
    if (!isTimeZone(timeZone)) {
      throw invalidOption(`${name}.timeZone`, "an IANA zone such as 'Europe/Paris'", timeZone);
    }
    const namesTimes = !/[*/?]|@hourly/i.test(pattern.replace(/(\s+\S+){3}$/, ''));
    if (namesTimes && timeZone !== 'UTC') this.wallCron = new Cron(pattern, { utcOffset: 0 });
  }

  /** The first tick after `time`. */
  after(time: number): number {
    if (this.interval) {
      const { everyMs, tick } = this.interval;
      return tick + (Math.floor((time - tick) / everyMs) + 1) * everyMs;
    }
    const tick = this.cron?.nextRun(new Date(time));
    if (!tick) throw this.invalidCron('It names a day that never comes.');
    return this.skippedBetween(time, tick.getTime()) ?? tick.getTime();
  }

  /** The last tick up to `time`, given an earlier tick. It bisects, since millions may lie between. */
  lastUpTo(time: number, earlier: number): number {
    let [last, limit] = [earlier, time];
    if (this.after(last) > time) return last;
    while (last < limit) {
      const middle = Math.floor((last + limit) / 2);
      const tick = this.after(middle);
      if (tick <= time) last = tick;
      else limit = middle;
    }
    return last;
  }

  /**
   * The end of a clock change that skips one of the times of day between these two moments. Croner
   * fires such a time by itself, unless the change ends on the next day, as it does in Nuuk.
   */
  private skippedBetween(time: number, tick: number): number | undefined {
    const wanted = this.wallCron?.nextRun(new Date(this.wallTime(time)))?.getTime();
    if (wanted === undefined || wanted >= this.wallTime(tick)) return undefined;
    let [before, reached] = [time, tick];
    while (reached - before > 1) {
      const middle = Math.floor((before + reached) / 2);
      if (this.wallTime(middle) < wanted) before = middle;
      else reached = middle;
    }
    // If the clock does show the time, it is a repeated one that has already fired.
    return this.wallTime(reached) > wanted ? reached : undefined;
  }

  /** What the zone's clocks show at `time`, to the second and read as UTC. */
  private wallTime(time: number): number {
    const { year, month, day, hour, minute, second } = new CronDate(new Date(time), this.timeZone);
    return Date.UTC(year, month, day, hour, minute, second);
  }

  private invalidCron(reason: string): PgQueueError {
    const expected = "five or six cron fields, such as '30 2 * * *'";
    const { message } = invalidOption(`${this.name}.cron`, expected, this.expression);
    return new PgQueueError('INVALID_OPTION', `${message} ${reason}`);
  }
}

/** Asking Intl takes longer than finding a tick. */
const knownZones = new Set<string>();

function isTimeZone(timeZone: string): boolean {
  try {
    if (!knownZones.has(timeZone)) new Intl.DateTimeFormat('en-US', { timeZone });
    knownZones.add(timeZone);
    return true;
  } catch {
    return false;
  }
}
