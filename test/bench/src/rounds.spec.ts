import { isInContention, turnsOf } from './rounds.js';

const resultOf = (figure: string, sides: Record<string, number[]>) => ({
  sides: Object.fromEntries(
    Object.entries(sides).map(([side, values]) => [side, { [figure]: values }]),
  ),
  failures: [],
  seconds: 0,
});
const line = (figure: string, ...against: string[]) => ({ work: '', unit: '', figure, against });

test('a peer is left out only if it is far from the best in every line that names it', () => {
  const result = resultOf('rate', { fast: [100], near: [70], slow: [69] });
  const all = line('rate', 'fast', 'near', 'slow', 'new');
  const kept = (lines) => all.against.filter((side) => isInContention(side, lines, result));
  expect(kept([all])).toEqual(['fast', 'near', 'new']);
  expect(kept([all, line('rate', 'slow')])).toEqual(all.against);
});

test('of two times, the lower is the best', () => {
  const result = resultOf('median', { quick: [1], late: [2] });
  const lines = [line('median', 'quick', 'late')];
  expect(['quick', 'late'].filter((side) => isInContention(side, lines, result))).toEqual([
    'quick',
  ]);
});

test("every row runs before any runs again, and the README's rows are then first", () => {
  const rows = Object.entries({ guard: 2, once: undefined, drain: 3 }).map(([name, rounds]) => ({
    name,
    rounds,
    runs: {},
    lines: [],
  }));
  expect(turnsOf(rows).map(([row, round]) => `${row.name} ${round}`)).toEqual([
    'guard 1',
    'once 1',
    'drain 1',
    'drain 2',
    'guard 2',
    'drain 3',
  ]);
});
