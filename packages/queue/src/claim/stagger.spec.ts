import { jest } from '@jest/globals';
import { Stagger } from './stagger.js';

afterEach(() => jest.restoreAllMocks());

test('only a worker that found nothing waits, and only among many', () => {
  jest.spyOn(Math, 'random').mockReturnValue(0.5);
  const stagger = new Stagger();
  const waits = () => [0, 4, 10, 1000].map((rivals) => stagger.waitMs(rivals));
  stagger.afterClaim(0);
  expect(waits()).toEqual([0, 0, 6, 25]);
  stagger.afterClaim(1);
  expect(waits()).toEqual([0, 0, 0, 0]);
});
