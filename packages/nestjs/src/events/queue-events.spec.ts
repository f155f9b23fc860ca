import { Logger } from '@nestjs/common';
import { filter, firstValueFrom, map, Subject } from 'rxjs';
import { QueueEvents } from './queue-events.js';

test('a subscriber that throws or rejects is logged, and stays subscribed', async () => {
  const logs = [];
  Logger.overrideLogger({ error: (entry) => logs.push(entry.message) });
  const events = new QueueEvents(new Subject());
  const { handle } = events.announcingStarts({ handle: () => undefined });
  const fail = (text) => () => {
    throw new Error(text);
  };
  const ids$ = events.jobs$.pipe(map(({ id }) => id));
  const first = firstValueFrom(ids$);
  events.jobs$.subscribe(fail('plain'));
  ids$.subscribe({ next: async () => fail('async')() });
  ids$.pipe(filter(fail('operator'))).subscribe();
  ids$.subscribe(fail('unsubscribed')).unsubscribe();

  handle([{ id: '1' }, { id: '2' }]);
  expect(await first).toBe('1');
  expect(logs.sort()).toEqual(
    ['async', 'async', 'operator', 'plain', 'plain'].map(
      (text) => `A subscriber of QueueEvents failed: Error: ${text}`,
    ),
  );
});
