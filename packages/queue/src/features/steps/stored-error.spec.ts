import { z } from 'zod';
import { PermanentError } from '../../model/permanent-error.js';
import { restoreError, storeError } from './stored-error.js';

const replayed = (thrown, listed = []): any =>
  restoreError(storeError(thrown, listed), {}, listed).error;
const failed = (members) => Object.assign(new Error('failed'), members);

describe('the error that a replay gets', () => {
  test('has the status of its response, and the headers that say when to try again', () => {
    const response = new Response('', { status: 429 });
    const error = replayed(failed({ response, headers: { 'retry-after': '5' } }));
    expect([error.response.status, error.response.ok]).toEqual([429, false]);
    expect(error.headers).toEqual({ 'retry-after': '5' });
  });

  test('has what its getters gave, even beside one that throws', () => {
    class Declined extends Error {
      #reason = 'funds';
      get broken() {
        throw new Error();
      }
      get reason() {
        return this.#reason;
      }
    }
    expect(replayed(new Declined(), [Declined]).reason).toBe('funds');
  });

  test('has the members that follow one too large to keep', () => {
    const body = Array.from({ length: 1000 }, (_, n) => ({ n, text: 'x'.repeat(60) }));
    const error = replayed(failed({ body, status: 402, data: { code: 'funds' } }));
    expect([error.status, error.data]).toEqual([402, { code: 'funds' }]);
  });

  test('is an instance of the unlisted classes that a catch tests, in a process that has never seen one', () => {
    class PayError extends RangeError {}
    class NoFunds extends PayError {
      advice = 'top up';
      advise() {
        return this.advice;
      }
    }
    class Expired extends PayError {}
    const json = storeError(new (class NeverSeen extends PayError {})());
    const unseen = (text) =>
      restoreError(text.replaceAll('PayError', 'Elsewhere'), {}).error as any;
    const stored = storeError(new NoFunds());
    Object.defineProperty(PayError, 'name', { value: 'Elsewhere' });
    const error = unseen(stored);
    expect(
      [Expired, TypeError, PayError, NoFunds, PayError, Error].map((type) => error instanceof type),
    ).toEqual([false, false, true, true, true, true]);
    expect(error.advise()).toBe('top up');
    expect([unseen(json), new Error(), 1].map((other) => other instanceof NoFunds)).toEqual([
      false,
      false,
      false,
    ]);
  });

  test("is an instance of the app's own PermanentError in a process that has not thrown one", () => {
    class ThrownElsewhere extends PermanentError {}
    class ClosedAccount extends PermanentError {}
    const json = storeError(new ThrownElsewhere('closed'));
    const { error } = restoreError(json.replaceAll('ThrownElsewhere', 'ClosedAccount'), {});
    expect([error instanceof ThrownElsewhere, error instanceof ClosedAccount]).toEqual([
      false,
      true,
    ]);
  });

  test('has a listed class that does not extend Error', () => {
    class Refusal {
      status = 402;
    }
    expect(replayed(new Refusal(), [Refusal])).toStrictEqual(new Refusal());
  });

  test("has the right one of two listed classes with one name, and Zod's", () => {
    const [card, bank] = [class Declined extends Error {}, class Declined extends Error {}];
    expect(replayed(new card(), [card, bank])).toBeInstanceOf(card);
    expect(replayed(new bank(), [card, bank])).toBeInstanceOf(bank);
    const error = replayed(z.number().safeParse('x').error, [z.ZodError]);
    expect([error instanceof z.ZodError, error.issues[0].code]).toEqual([true, 'invalid_type']);
  });

  test("is stored without its request's credentials, however deep they lie", () => {
    const config = { url: '/pay', headers: { Authorization: 'SECRET' }, auth: 'me:SECRET' };
    const request = new Request('http://localhost/?key=SECRET');
    const raw = { headers: [['x-api-key', 'SECRET']] };
    const thrown = failed({ config, request, raw, response: { config } });
    expect(storeError(thrown)).not.toContain('SECRET');
    expect(replayed(thrown).response.config).toEqual({ url: '/pay', headers: {} });
  });
});
