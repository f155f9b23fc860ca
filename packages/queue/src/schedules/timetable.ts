import { Cron } from 'croner';
import { invalidOption, messageOf, PgQueueError } from '../../../common/src/index.js';

/** The ticks of a cron expression in a time zone, as epoch milliseconds. */
export class Timetable {
  private readonly cron: Cron;

  /** Refuses what cannot be read, naming it as an option of `name`. */
  constructor(
    private readonly expression: string,
    timeZone: string,
    private readonly name: string,
  ) {
    try {
      this.cron = new Cron(expression, {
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
  }

  /** The first tick after `time`. */
  after(time: number): number {
    const tick = this.cron.nextRun(new Date(time));
    if (!tick) throw this.invalidCron('It names a day that never comes.');
    return tick.getTime();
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
