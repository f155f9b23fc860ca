import { describeFailure, maskError } from './describe-failure.js';

const masked = (message, payload) => maskError(new Error(message), payload).message;

describe('maskError', () => {
  it.each([
    ['No user ada@example.com here', { to: 'ada@example.com' }, 'No user [masked] here'],
    ['No user ADA@EXAMPLE.COM', [{ a: [{ to: 'ada@example.com' }] }], 'No user [masked]'],
    ['GET /u?to=ada%40example.com', { to: 'ada@example.com' }, 'GET /u?to=[masked]'],
    ['Got "a\\"b\\nc"', { text: 'a"b\nc' }, 'Got "[masked]"'],
    ['Card 4242424242424242 (cvc 123)', [4242424242424242, 123], 'Card [masked] (cvc [masked])'],
    ['No cus_4711', { id: 4711 }, 'No cus_[masked]'],
    ['Bad "sk_live_51Hx"...', { key: 'sk_live_51Hx9aaaabbbbcccc' }, 'Bad "[masked]"...'],
    ['No seat for bo@x.io', { 'bo@x.io': true }, 'No seat for [masked]'],
    ['找不到张伟的账户', { name: '张伟' }, '找不到[masked]的账户'],
    ['İİİ has no Grace', 'grace', 'İİİ has no [masked]'],
    ['Cannot find email 1', { email: 'Ann', n: 1 }, 'Cannot find email 1'],
    ['At postgres://app:s3cr@t@db/x', undefined, 'At postgres://app:[masked]@db/x'],
    ['GET /a?access_token=abc&b=1', undefined, 'GET /a?access_token=[masked]&b=1'],
    ['one\n[Nest] two\u001b[0m', undefined, 'one [Nest] two [0m'],
  ])('masks %j', (message, payload, expected) => {
    expect(masked(message, payload)).toBe(expected);
  });

  it.each([
    [
      'ungültige Eingabesyntax für Typ uuid: »a«b«',
      'ungültige Eingabesyntax für Typ uuid: [masked]',
    ],
    [
      'la valeur « 99999 » est en dehors des limites',
      'la valeur [masked] est en dehors des limites',
    ],
    ['"uuid"型の入力構文が不正です: "a"b"', '[masked]'],
  ])('masks a value that Postgres quotes in %j, whatever holds its error', (message, expected) => {
    const driver = Object.assign(new Error(message), { code: '22P02' });
    const cause = { originalCode: '22P02', originalMessage: message };
    const prisma = { code: 'P2007', meta: { driverAdapterError: { cause } } };
    expect(maskError(driver).message).toBe(expected);
    for (const holds of [{ cause: driver }, { original: driver }, prisma]) {
      const error = Object.assign(new Error(`In "pay": ${message}`), holds);
      expect(maskError(error).message).toBe(`In "pay": ${expected}`);
    }
  });

  it.each([{ code: '23505' }, { code: '22023' }, { code: '22003', routine: 'exec_stmt_raise' }])(
    'keeps the names in an error with %j',
    (fields) => {
      const error = Object.assign(new Error('Not for "orders"'), fields);
      expect(maskError(error).message).toBe('Not for "orders"');
    },
  );

  it('masks causes and stacks, and a stack that the payload holds', () => {
    const payload = { to: 'ada@example.com', trace: 'x\n    at secretPlace (/home/ada/a.js:1:2)' };
    const cause = Object.assign(new TypeError(`Refused ${payload.to}`), { code: 'E550' });
    const error = maskError(new Error(`Sending ${payload.trace}`, { cause }), payload);
    expect(error.summary).toBe(
      'Error: Sending [masked]; caused by TypeError (E550): Refused [masked]',
    );
    expect(error.stack).toMatch(/describe-failure\.spec[^]*Caused by: TypeError[^]*\n +at /);
    expect(JSON.stringify(error)).not.toMatch(/ada@|secretPlace/);
  });

  it('masks all of a payload of 16 MB', () => {
    const rows = Array.from({ length: 300_000 }, (_, n) => ({ to: `user${n}@example.com` }));
    const file = `${'abcdefgh'.repeat(1_000_000)} sk_live_51Hx9aaaabbbb`;
    expect(masked('No user299999@example.com for sk_live_51Hx9aaaabbbb', { rows, file })).toMatch(
      /^No \[masked] for ?\[masked]$/,
    );
  });

  it('stops reading a larger payload, and then leaves the messages out', () => {
    let reads = 0;
    const endless = () => ({
      get next() {
        reads++;
        return endless();
      },
    });
    expect(maskError(new RangeError('secret'), endless()).summary).toMatch(/^RangeError: \[not/);
    expect(reads).toBeLessThanOrEqual(1_000_000);
    expect(masked('secret', 'x'.repeat(70_000_000))).toMatch(/^\[not logged/);
  });

  const circular = new Error('round');
  circular.cause = circular;
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();

  it.each([
    [() => ({ status: 402, reason: 'declined' }), 'Error: { status: 402, reason: "declined" }'],
    [() => ({ config: { headers: { a: 'b' } } }), 'Error: { config: { headers: [masked] } }'],
    [() => new Response('', { status: 503 }), 'Error: Response { status: 503 }'],
    [() => 'text', 'Error: text'],
    [() => undefined, 'Error: undefined was thrown.'],
    [() => Symbol('s'), 'Error: Symbol(s) was thrown.'],
    [() => Object.assign(Object.create(null), { n: 1n }), 'Error: { n: 1 }'],
    [() => revoked.proxy, 'Error: A value that cannot be read was thrown.'],
    [() => circular, 'Error: round'],
    [() => new Error('a', { cause: { status: 1 } }), 'Error: a; caused by Error: { status: 1 }'],
    [
      () => new AggregateError([new Error('b'), 'c'], 'a'),
      'AggregateError: a; caused by Error: b; caused by Error: c',
    ],
  ])('describes %s', (make, summary) => {
    expect(maskError(make()).summary).toBe(summary);
  });
});

describe('describeFailure', () => {
  it('is text with a stack, and fields as JSON', () => {
    const fields = { queue: 'email', group: undefined };
    const entry = describeFailure('It failed', new Error('boom'), { fields });
    expect(String(entry)).toMatch(/^It failed: Error: boom\nError: boom\n +at /);
    expect({ ...entry }).toStrictEqual({
      message: 'It failed: Error: boom',
      queue: 'email',
      errorType: 'Error',
      stack: expect.stringContaining('describe-failure.spec'),
    });
  });
});
