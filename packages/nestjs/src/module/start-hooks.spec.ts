import { Controller, Injectable, Scope } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Notifier, PgQueueModule } from '../index.js';
import { PgQueueTestingModule } from '../testing/index.js';

const compile = (metadata) =>
  Test.createTestingModule({
    imports: [PgQueueModule.forRoot(), PgQueueTestingModule.forRoot()],
    ...metadata,
  }).compile();

describe.each(['onModuleInit', 'onApplicationBootstrap'])('when %s throws', (hook) => {
  const failure = new Error('The cache is not there.');
  const failing = (decorator) => {
    @decorator
    class Failing {
      [hook]() {
        throw failure;
      }
    }
    return Failing;
  };
  const Transient = failing(Injectable({ scope: Scope.TRANSIENT }));
  const user = { provide: 'user', inject: [Transient], useFactory: () => ({}) };

  test.each([
    ['a provider', { providers: [failing(Injectable())] }],
    ['a controller', { controllers: [failing(Controller())] }],
    ['a transient provider', { providers: [Transient, user] }],
    [
      'a value',
      { providers: [{ provide: 'v', useValue: { [hook]: () => Promise.reject(failure) } }] },
    ],
  ])('in %s, the module closes and the app gets that error', async (_, metadata) => {
    const app = await compile(metadata);
    await expect(app.init()).rejects.toBe(failure);
    expect(app.get(Notifier).state).toBe('closed');
  });

  test('a second init fails instead of giving an app without workers', async () => {
    let calls = 0;
    const useValue = { [hook]: () => (++calls === 1 ? Promise.reject(failure) : undefined) };
    const app = await compile({ providers: [{ provide: 'once', useValue }] });
    await expect(app.init()).rejects.toBe(failure);
    await expect(app.init()).rejects.toMatchObject({ code: 'CLOSED', cause: failure });
  });
});

test("a boot that succeeds leaves the app's providers as they were", async () => {
  const receivers = [];
  class Inherits {
    onModuleInit() {
      receivers.push(this);
    }
  }
  const { onModuleInit } = Inherits.prototype;
  const values = [new Inherits(), { onModuleInit }, Object.freeze(new Inherits())];
  const before = values.map(Object.getOwnPropertyDescriptors);
  const providers = [...values, null, 7].map((useValue, at) => ({ provide: `v${at}`, useValue }));
  const app = await (await compile({ providers })).init();
  expect(receivers.map((receiver) => values.indexOf(receiver))).toEqual([0, 1, 2]);
  expect(values.map(Object.getOwnPropertyDescriptors)).toEqual(before);
  expect(app.get(Notifier).state).toBe('listening');
  await app.close();
});
