import { type Round, type TableCounters, TUNING } from './round.js';
import { VacuumPlanner } from './vacuum-planner.js';

/** The second at which a table is first vacuumed, given its counters at each second. */
function firstVacuum(at: (second: number) => Partial<TableCounters>): number | undefined {
  const planner = new VacuumPlanner(TUNING);
  for (let second = 0; second < 600; second += 2) {
    const table = { name: 'job', live: 0, dead: 0, inserted: 0, deleted: 0, ...at(second) };
    const round = { tables: [table], nextXid: second, horizon: second } as Round;
    planner.observe(round, second * 1000);
    if (planner.next(round, second * 1000)) return second;
  }
  return undefined;
}

const draining = (backlog: number) => (second: number) => {
  const deleted = Math.min(backlog, second * 100_000);
  return { inserted: backlog, deleted, dead: deleted, live: backlog - deleted };
};

test('a steady flow is vacuumed within seconds', () => {
  const flow = (n: number) => ({ inserted: n, deleted: n, dead: n, live: 500 });
  expect(firstVacuum((second) => flow(second * 50_000))).toBe(6);
});

test('a drain is vacuumed when it ends, or after two minutes', () => {
  expect(firstVacuum(draining(2e6))).toBe(20);
  expect(firstVacuum(draining(30e6))).toBe(52 + 120);
});

test('a few dead rows are left to autovacuum for two minutes, and a handful for good', () => {
  expect(firstVacuum(() => ({ dead: 5000 }))).toBe(122);
  expect(firstVacuum(() => ({ dead: 500 }))).toBeUndefined();
  expect(firstVacuum(() => ({ dead: 200_000, live: 5e6 }))).toBeUndefined();
});

test('counters from before a vacuum do not call for another, unless it never shows', () => {
  const secondVacuum = (vacuumedAt: (second: number) => string | null) => {
    const planner = new VacuumPlanner(TUNING);
    const seconds = [];
    for (let second = 0; seconds.length < 2; second += 2) {
      const table = { name: 'job', live: 0, dead: 200_000, vacuumedAt: vacuumedAt(second) };
      const round = { tables: [table], nextXid: second, horizon: second } as Round;
      const now = second * 1000;
      planner.observe(round, now);
      if (!planner.next(round, now)) continue;
      planner.vacuumed('job', now, now, true);
      seconds.push(second);
    }
    return seconds[1];
  };
  expect(secondVacuum((second) => (second < 10 ? null : 'once'))).toBe(12);
  expect(secondVacuum(() => null)).toBe(24);
});
