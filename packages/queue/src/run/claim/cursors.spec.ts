import { Cursors } from './cursors.js';

test('a rewind waits for the next claim, so that a reply cannot undo it', () => {
  const cursors = new Cursors();
  cursors.rewind(5);
  cursors.advance({ 0: { lanes: { '': [9, '9'] } }, 1: { lanes: { '': [3, '3'] } } });
  expect(cursors.take()).toEqual({
    0: { lanes: { '': [5, '0'] } },
    1: { lanes: { '': [3, '3'] } },
  });
});

test('only the 32 newest priorities are remembered', () => {
  const cursors = new Cursors();
  for (let priority = 99; priority >= 0; priority--) {
    cursors.advance({ ...cursors.take(), [priority]: { lanes: {} } });
  }
  expect(Object.keys(cursors.take()).map(Number)).toEqual([...Array(32).keys()]);
});
