import { Cursors } from './cursors.js';

const places = (count, place) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [index, place]));

test('the cursors of groups that came and went do not pile up', () => {
  const cursors = new Cursors();
  cursors.advance({ 0: { turn: '7', lanes: { ...places(1000, [5, 5]), '': [9, 9] } } });
  expect(cursors.take()).toEqual({ 0: { turn: '7', lanes: { '': [9, 9] } } });
});

test('a priority whose groups are taking turns outlasts idle ones', () => {
  const cursors = new Cursors();
  const claim = (changes) => cursors.advance({ ...cursors.take(), ...changes });
  for (let priority = 0; priority < 100; priority++) {
    claim({ 500: { turn: `g${priority}`, lanes: {} } });
    claim({ [priority]: { turn: '', lanes: {} } });
    expect(cursors.take()[500].turn).toBe(`g${priority}`);
  }
  expect(Object.keys(cursors.take())).toHaveLength(32);
});
