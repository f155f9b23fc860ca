import { isNearBest, roundsAgree } from './rounds.js';

const resultOf = (figure: string, sides: Record<string, number[]>) => ({
  sides: Object.fromEntries(
    Object.entries(sides).map(([side, values]) => [side, { figures: { [figure]: values } }]),
  ),
});
const line = (figure: string, ...against: string[]) => ({ work: '', unit: '', figure, against });

test('a peer is left out only if it is far from the best in every line that names it', () => {
  const result = resultOf('rate', { fast: [100], near: [70], slow: [69] });
  const all = line('rate', 'fast', 'near', 'slow', 'new');
  const kept = (lines) => all.against.filter((side) => isNearBest(side, lines, result, 0.7));
  expect(kept([all])).toEqual(['fast', 'near', 'new']);
  expect(kept([all, line('rate', 'slow')])).toEqual(all.against);
});

test('of two times, the lower is the best', () => {
  const result = resultOf('median', { quick: [1], late: [2] });
  const lines = [line('median', 'quick', 'late')];
  expect(['quick', 'late'].filter((side) => isNearBest(side, lines, result, 0.7))).toEqual([
    'quick',
  ]);
});

test.each([
  [[100], [50], false],
  [[100, 104], [50, 51], true],
  [[100, 104], [50, 54], false],
  [[100, 104, 109], [50, 54, 51], true],
  [[100, 104, 111], [50, 54, 51], false],
])('whether %j and %j agree is %s', (ours, peer, agree) => {
  const result = resultOf('rate', { ours, peer, dropped: [1] });
  expect(roundsAgree(['ours', 'peer'], [line('rate', 'peer', 'dropped')], result)).toBe(agree);
});
