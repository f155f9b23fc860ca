import { jest } from '@jest/globals';
import { ReadCache } from './read-cache.js';

const after = (ms: number, value: unknown) => () =>
  new Promise((resolve) => setTimeout(resolve, ms, value));

let cache: ReadCache;

/** The answer, and how long it took. */
async function timed(read: () => Promise<unknown>) {
  const start = Date.now();
  const answer = cache.get('key', read).then((json) => [JSON.parse(json), Date.now() - start]);
  await jest.runAllTimersAsync();
  return answer;
}

beforeEach(() => {
  jest.useFakeTimers();
  cache = new ReadCache();
});
afterEach(() => jest.useRealTimers());

test('an answer is fresh for a hundred times as long as it took', async () => {
  await timed(after(50, 'first'));
  jest.advanceTimersByTime(4900);
  expect(await timed(after(1, 'second'))).toEqual(['first', 0]);
  jest.advanceTimersByTime(200);
  expect(await timed(after(1, 'second'))).toEqual(['second', 1]);
});

test('the last answer stands in for a slow one, but not for a failure', async () => {
  await timed(after(1, 'first'));
  jest.advanceTimersByTime(2000);
  expect(await timed(after(900, 'second'))).toEqual(['first', 150]);
  expect(await timed(after(1, 'third'))).toEqual(['second', 0]);
  jest.advanceTimersByTime(16_000);
  await expect(cache.get('key', () => Promise.reject(new Error('away')))).rejects.toThrow('away');
  expect(await timed(after(900, 'fourth'))).toEqual(['fourth', 900]);
});

test('nothing stands in for a read that hangs', async () => {
  await timed(after(1, 'first'));
  jest.advanceTimersByTime(2000);
  void cache.get('key', after(12_000, 'late'));
  await jest.advanceTimersByTimeAsync(2000);
  expect(await timed(after(1, 'shared'))).toEqual(['late', 10_000]);
});

test('a read that began before a change is neither shared nor kept', async () => {
  void cache.get('key', after(100, 'before'));
  cache.clear();
  expect(await timed(after(10, 'after'))).toEqual(['after', 10]);
  expect(await timed(after(10, 'later'))).toEqual(['after', 0]);
});
