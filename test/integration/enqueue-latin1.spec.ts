import { Injectable } from '@nestjs/common';
import { JobHandler, JobSchedule, ScheduleService } from 'nestjs-pg-queue';
import { createDatabase, disposable, query } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { cliFor } from './cli-harness.js';

const payload = { text: '5 € 😀' };

@Injectable()
class Yearly {
  @JobHandler('yearly')
  @JobSchedule('@yearly', { payload })
  run(): void {}
}

const db = await createDatabase();
const name = `${db.name}_latin1`;
await db.query(`create database ${name} encoding 'LATIN1' locale 'C' template template0`);
disposable(() => query(db.directUrl, `drop database ${name} with (force)`));
const url = db.directUrl.replace(db.name, name);
const { app, queue, dataSource } = await startApp(
  { url, directUrl: url },
  { providers: [Yearly, handler('price', (job: any) => job.payload.text === '5 € 😀')] },
);

test('a payload carries characters that the database lacks', async () => {
  const ids = [
    (await queue.enqueue('price', payload, { group: 'é' })).id,
    (await queue.enqueueFlow({ only: { queue: 'price', payload } })).only,
    (await cliFor(url).json('enqueue', 'price', JSON.stringify(payload))).id,
  ];
  for (const id of ids) expect(await queue.result(id)).toBe(true);

  const schedules = app.get(ScheduleService);
  await schedules.upsert('prices', { queue: 'price', cron: '@yearly', payload });
  expect(await schedules.list()).toMatchObject([{ payload }, { payload, declared: true }]);
});

test('a name or key with one is refused by name, and leaves the transaction usable', async () => {
  await dataSource.transaction(async (manager) => {
    await expect(queue.enqueue('€', 1, { manager })).rejects.toThrow(/queue name has .* U\+20AC/);
    await expect(queue.enqueue('price', 1, { manager, group: '€' })).rejects.toThrow(
      /enqueue.group has/,
    );
    await expect(
      queue.enqueueMany('price', [{ payload, meta: { a: '€' } }], { manager }),
    ).rejects.toThrow(/job.meta.a has/);
    await manager.query('select 1');
  });
});
