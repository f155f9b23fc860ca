import { jest } from '@jest/globals';
import { ClaimBackoff } from './claim-backoff.js';

afterEach(() => jest.restoreAllMocks());

test('a rest follows only wasted claims in a row, and lasts at most a second', () => {
  jest.spyOn(performance, 'now').mockReturnValue(0);
  const rest = new ClaimBackoff();
  const rests = [50, null, 50, 50, 9000, null].map((wastedMs) => {
    rest.afterClaim(wastedMs);
    return rest.leftMs;
  });
  expect(rests).toEqual([0, 0, 0, 200, 1000, 0]);
});
