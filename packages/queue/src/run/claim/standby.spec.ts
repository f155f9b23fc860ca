import { jest } from '@jest/globals';
import { Standby } from './standby.js';

afterEach(() => jest.restoreAllMocks());

test('after a call for help, only a worker that found nothing waits, and only among many', () => {
  jest.spyOn(Math, 'random').mockReturnValue(0.5);
  const standby = new Standby(() => undefined);
  const waits = () =>
    [0, 4, 10, 1000].map((peers) => {
      standby.setRank(1, peers);
      return standby.waitMs(true);
    });
  standby.afterClaim(0);
  expect(waits()).toEqual([0, 0, 6, 25]);
  standby.afterClaim(1);
  expect(waits()).toEqual([0, 0, 0, 0]);
});
