import { Test } from '@nestjs/testing';
import { defineQueue, JobHandler, QueueService } from '../index.js';
import { PgQueueTestingModule, QueueTester } from './index.js';

const Email = defineQueue('email');

class Work {
  @JobHandler(Email)
  email() {}
  @JobHandler('sms')
  sms() {}
}

test('runJobs takes its options with a queue or without', async () => {
  const imports = [PgQueueTestingModule.forRoot()];
  const app = await Test.createTestingModule({ imports, providers: [Work] }).compile();
  const tester = app.get(QueueTester);
  const delay = (queue) => app.get(QueueService).enqueue(queue, null, { delay: '1h' });
  await Promise.all([delay(Email), delay('sms')]);
  expect(await tester.runJobs({})).toEqual([]);
  expect(await tester.runJobs(Email, { scheduled: true })).toMatchObject([{ queue: 'email' }]);
  await delay(Email);
  expect(await tester.runJobs({ scheduled: true })).toMatchObject([
    { queue: 'email' },
    { queue: 'sms' },
  ]);
  await expect(tester.runJobs({ schedule: true } as never)).rejects.toThrow(/mean "scheduled"/);
  await app.close();
});
