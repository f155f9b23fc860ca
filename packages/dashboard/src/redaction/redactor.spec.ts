import { errorRecord } from '@pg-queue/queue';
import { Redactor } from './redactor.js';

function shownError(key: string, thrown: Error) {
  const errors = [
    { ...JSON.parse(JSON.stringify(errorRecord(thrown))), attempt: 1, at: new Date() },
  ];
  const job = { queue: 'sign', payload: { key }, result: null, progress: null, meta: {}, errors };
  return new Redactor(['key']).job(job as never as Parameters<Redactor['job']>[0]).errors[0];
}

test.each([
  ['is longer than a stored error', 'Bad key: ', 'secret'.repeat(5000)],
  ['starts near the end of a stored error', '-'.repeat(1980), 'secret'.repeat(10)],
])('a quoted value is hidden when it %s', (_, before, key) => {
  const error = shownError(key, new Error(before + key));
  expect(JSON.stringify(error)).not.toContain('secret');
  expect(error.message).toContain(`${before}[redacted]`);
});

test('a cause is shown, without the values that it quotes', () => {
  const error = shownError('secret', new Error('Refused', { cause: new Error('Bad key: secret') }));
  expect(error.cause).toBe('Error: Bad key: [redacted]');
  expect(JSON.stringify(error)).not.toContain('secret');
});

test('a short error that ends as a hidden value begins is left whole', () => {
  expect(shownError('failed-7', new Error('It failed')).message).toBe('It failed');
});

test.each([
  ['{"user": {"Pin": "4711"}, "n": 1}', '{"user":{"Pin":"[redacted]"},"n":1}'],
  ['user=ann&pin=47%2011&spin=3', 'user=ann&pin=[redacted]&spin=3'],
  ['https://example.com/?next=/pay?PIN=4711', 'https://example.com/?next=/pay?PIN=[redacted]'],
  ['{"n":  1}', '{"n":  1}'],
  ['[not JSON', '[not JSON'],
])('a key is looked for inside the text %s', (body, shown) => {
  expect(new Redactor(['pin']).payload({ body }, 'pay')).toEqual({ body: shown });
});

test("a dead job inside an @OnJobDead job is hidden by its own queue's rules, and so are keys and tags", () => {
  const empty = { result: null, progress: null, meta: {}, errors: [] };
  const job = { ...empty, queue: 'sign', payload: 'secret', key: 'secret', tags: ['secret'] };
  const report = { ...empty, queue: 'dead:sign', payload: { job, steps: [{ result: 'secret' }] } };
  const redactor = new Redactor((value, { queue }) => (queue === 'sign' ? 'hidden' : value));
  const shown = redactor.job(report as never as Parameters<Redactor['job']>[0]);
  expect(shown.payload).toMatchObject({ queue: 'sign', payload: 'hidden' });
  expect(JSON.stringify(shown)).not.toContain('secret');
});
