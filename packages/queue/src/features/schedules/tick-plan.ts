import type { MissedTicks } from './schedule-options.js';
import { Timetable } from './timetable.js';

/** What decides the ticks of one or many due schedules. */
export interface Timing {
  /** Ticks before this are dealt with. */
  dueAt: number;
  cron: string;
  timeZone: string;
  missed: MissedTicks;
  /** Their `endAt`, if it has passed. */
  endedAt?: number | null;
}

/** What fire-schedules.sql carries out. */
export interface TickPlan extends Timing {
  /** Each gets a job. */
  ticks: Date[];
  next: Date;
}

const MOST_TICKS = 50;

/** Decides which ticks up to `now` get a job. Those before `missedBefore` count as missed. */
export function planTicks(timing: Timing, now: number, missedBefore: number): TickPlan {
  const timetable = new Timetable(timing.cron, timing.timeZone, 'schedule');
  const until = timing.endedAt ?? now;
  let next = timetable.after(timing.dueAt - 1);
  if (next < missedBefore && timing.missed !== 'all') {
    next = timetable.lastUpTo(until, next);
    if (next < missedBefore && timing.missed === 'skip') next = timetable.after(next);
  }
  const ticks: Date[] = [];
  while (next <= until && ticks.length < MOST_TICKS) {
    ticks.push(new Date(next));
    next = timetable.after(next);
  }
  return { ...timing, ticks, next: new Date(next) };
}
