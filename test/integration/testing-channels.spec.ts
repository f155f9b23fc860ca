import { setImmediate as turn } from 'node:timers/promises';
import { Test } from '@nestjs/testing';
import { defineChannel, Notifier, OnNotify, PgQueueModule } from 'nestjs-pg-queue';
import { PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { gate } from '../support/index.js';
import { follow } from './stored-channels-harness.js';

const Live = defineChannel('live');
const Kept = defineChannel('kept', { keepFor: '1h' });
let seen: unknown[];

class Subscribers {
  @OnNotify(Live.for('a'))
  @OnNotify(Kept.for('a'))
  async on(event) {
    await new Promise((resolve) => setTimeout(resolve, 5));
    seen.push(event.payload ?? event.reason);
  }
}

describe('channels in a test', () => {
  let app, tester: QueueTester, notifier: Notifier;

  beforeEach(async () => {
    seen = [];
    app = await Test.createTestingModule({
      imports: [PgQueueModule.forRoot(), PgQueueTestingModule.forRoot()],
      providers: [Subscribers],
    }).compile();
    [tester, notifier] = [app.get(QueueTester), app.get(Notifier)];
  });
  afterEach(() => app.close());

  test.each([Live, Kept])('emit and emitGap reach one key of $name', async (channel) => {
    await tester.emit(channel.for('b'), 'other');
    await tester.emit(channel, 'no key');
    await tester.emit(channel.for('a'), 'mine');
    expect(seen).toEqual(['mine']);
    await tester.emitGap(channel.for('b'), 'expired');
    await tester.emitGap(channel.for('a'), 'lost');
    await tester.emitGap(channel, 'overflow');
    expect(seen).toEqual(['mine', 'lost', 'overflow']);
  });

  test('emitGap reaches a handler that is amid messages which were stored together', async () => {
    const [entered, released] = [gate(), gate()];
    const events: unknown[] = [];
    await notifier.subscribe(Kept.for('slow'), (event) => {
      events.push(event.type === 'gap' ? event.reason : event.payload);
      entered.open();
      return released;
    });
    await Promise.all([1, 2, 3].map((n) => notifier.notify(Kept.for('slow'), n)));
    await entered;
    const emitted = tester.emitGap(Kept.for('slow'), 'lost');
    await turn();
    released.open();
    await emitted;
    expect(events).toEqual([1, 2, 3, 'lost']);
  });

  test('stored messages are replayed, expire with advance and go with reset', async () => {
    await tester.emit(Kept.for('a'), 1);
    await tester.advance('40m');
    await notifier.notify(Kept.for('a'), 2);
    expect(await (await follow(notifier, Kept.for('a'), 'start')).first(2)).toEqual([1, 2]);
    await tester.advance('40m');
    const late = await follow(notifier, Kept.for('a'), 'start');
    expect(await late.first(2)).toEqual(['gap:expired', 2]);

    await tester.reset();
    await tester.emit(Kept.for('a'), 3);
    expect(seen).toEqual([1, 2, 3]);
    expect(await (await follow(notifier, Kept.for('a'), 'start')).first(1)).toEqual([3]);
  });
});
