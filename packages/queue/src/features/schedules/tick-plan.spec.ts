import type { MissedTicks } from './schedule-options.js';
import { planTicks } from './tick-plan.js';
import { Timetable } from './timetable.js';

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const at = (text: string) => Date.parse(`${text}Z`);

/** The ticks that a scheduler fires if it looks every `stepMs` for three days. */
function fired(cron: string, timeZone: string, from: number, stepMs: number, missed: MissedTicks) {
  const ticks: number[] = [];
  let dueAt = from;
  for (let now = from + stepMs - 1; now < from + 3 * DAY; now += stepMs) {
    if (dueAt > now) continue;
    const plan = planTicks({ dueAt, cron, timeZone, missed }, now, now - 10_000);
    ticks.push(...plan.ticks.map(Number));
    dueAt = plan.next.getTime();
  }
  return ticks;
}

describe.each([
  ['America/New_York', '2027-03-13T04:10'],
  ['America/New_York', '2027-11-06T03:10'],
  ['Europe/Berlin', '2027-03-26T22:10'],
  ['Europe/Berlin', '2027-10-29T21:10'],
  ['Australia/Lord_Howe', '2027-04-02T12:10'],
  ['Australia/Lord_Howe', '2027-10-01T12:10'],
])('around the clock change in %s after %s', (timeZone, start) => {
  const from = at(start);
  const dayOf = (tick: number) => new Date(tick).toLocaleDateString('en-CA', { timeZone });

  it.each(['30 2 * * *', '30 1 * * *', '45 1 * * *'])('%s fires once a day', (cron) => {
    for (const stepMs of [MINUTE, 45 * MINUTE, 120 * MINUTE]) {
      const days = fired(cron, timeZone, from, stepMs, 'latest').map(dayOf);
      expect([days.length, new Set(days).size]).toEqual([3, 3]);
    }
  });

  it('two times of day fire once each', () => {
    expect(fired('30 1,13 * * *', timeZone, from, MINUTE, 'all')).toHaveLength(6);
  });

  it('every half hour keeps its pace', () => {
    const ticks = fired('*/30 * * * *', timeZone, from, MINUTE, 'latest');
    expect(ticks).toEqual(Array.from({ length: 144 }, (_, n) => from + (20 + 30 * n) * MINUTE));
  });

  it.each(['30 2 * * *', '30 1 * * *', '10 * * * *'])(
    'the ticks of %s are the same from wherever one looks',
    (cron) => {
      const timetable = new Timetable(cron, timeZone, 'test');
      const ticks = fired(cron, timeZone, from, MINUTE, 'all');
      for (let time = ticks[0]!; time < ticks.at(-1)!; time += 25 * MINUTE) {
        expect(timetable.after(time)).toBe(ticks.find((tick) => tick > time));
        expect(timetable.lastUpTo(time, ticks[0]!)).toBe(ticks.findLast((tick) => tick <= time));
      }
    },
  );
});

describe('a clock change that ends at midnight', () => {
  const ticks = (cron: string, from: string) =>
    fired(cron, 'America/Nuuk', at(from), 30 * MINUTE, 'all');

  it('fires a skipped time when the gap ends, on the next day', () => {
    expect(ticks('30 23 * * *', '2027-03-26T12:00')).toEqual(
      ['2027-03-27T01:30', '2027-03-28T01:00', '2027-03-29T00:30'].map(at),
    );
    expect(ticks('0 23 * * SAT', '2027-03-26T12:00')).toEqual([at('2027-03-28T01:00')]);
  });

  it('fires a repeated time once', () => {
    expect(ticks('30 23 * * *', '2027-10-30T12:00')).toEqual(
      ['2027-10-31T00:30', '2027-11-01T01:30', '2027-11-02T01:30'].map(at),
    );
  });
});

it.each([
  ['0/15 * * * *', '0,15,30,45 * * * *'],
  ['5/20 1,3/12 * * * *', '5,25,45 1,3,15,27,39,51 * * * *'],
  ['0 0 1 feb/4 *', '0 0 1 2,6,10 *'],
  ['0 0 * * mon/2', '0 0 * * 0,1,3,5'],
  ['0 0 12 1/1 * MON', '0 12 * * 1'],
  ['*/90 * * * *', '0 * * * *'],
  ['@weekdays', '0 0 * * 1-5'],
  ['@WEEKENDS', '0 0 * * 6,0'],
  ['@minutely', '* * * * *'],
  ['@secondly', '* * * * * *'],
])("%s, which Nest's @Cron takes, means %s", (given, meant) => {
  const ticksOf = (cron: string) => {
    const timetable = new Timetable(cron, 'UTC', 'test');
    let time = at('2027-01-01T00:00');
    return Array.from({ length: 20 }, () => (time = timetable.after(time)));
  };
  expect(ticksOf(given)).toEqual(ticksOf(meant));
});

describe('after an outage', () => {
  const now = at('2027-01-01T03:20');
  const plan = (cron: string, missed: MissedTicks, dueAt = at('2027-01-01T01:00')) =>
    planTicks({ dueAt, cron, timeZone: 'UTC', missed }, now, now - 10_000);

  it.each([
    ['all', [1, 2, 3]],
    ['latest', [3]],
    ['skip', []],
  ] as const)('%s fires the hours %j', (missed, hours) => {
    const { ticks, next } = plan('0 * * * *', missed);
    expect(ticks.map((tick) => tick.getUTCHours())).toEqual(hours);
    expect(next.getTime()).toBe(at('2027-01-01T04:00'));
  });

  it('a year of seconds gives one job, or all of them a part at a time', () => {
    const dueAt = now - 365 * DAY;
    expect(plan('* * * * * *', 'latest', dueAt).ticks).toEqual([new Date(now)]);
    const { ticks, next } = plan('* * * * * *', 'all', dueAt);
    expect(next.getTime()).toBe(dueAt + ticks.length * 1000);
  });

  it('ticks that are only late all fire', () => {
    expect(plan('* * * * * *', 'skip', now - 3000).ticks).toHaveLength(4);
  });
});
