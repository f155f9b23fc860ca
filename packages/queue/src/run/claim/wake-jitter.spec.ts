import { jest } from '@jest/globals';
import { WakeJitter } from './wake-jitter.js';

afterEach(() => jest.restoreAllMocks());

test('only a worker that found nothing waits, and only among many', () => {
  jest.spyOn(Math, 'random').mockReturnValue(0.5);
  const jitter = new WakeJitter();
  const waits = () => [0, 4, 10, 1000].map((peers) => jitter.waitMs(peers));
  jitter.afterClaim(0);
  expect(waits()).toEqual([0, 0, 6, 25]);
  jitter.afterClaim(1);
  expect(waits()).toEqual([0, 0, 0, 0]);
});
