// `npm run ts -- scripts/time-testing.ts` shows what the test helpers cost on PGlite. If the import
// has had to fill the cache, PGlite is already up for the first app, so run it again.
import { Test } from '@nestjs/testing';
import { type Job, JobHandler, JobSchedule, QueueService } from 'nestjs-pg-queue';

async function timed<T>(what: string, work: () => Promise<T>, times = 1): Promise<T> {
  const [began, cpuBefore] = [performance.now(), process.cpuUsage()];
  let value = await work();
  for (let count = 1; count < times; count++) value = await work();
  const { user, system } = process.cpuUsage(cpuBefore);
  const [wall, cpu] = [performance.now() - began, (user + system) / 1000].map((ms) =>
    (ms / times).toFixed(0).padStart(6),
  );
  console.log(`${what.padEnd(36)}${wall} ms wall ${cpu} ms CPU`);
  return value;
}

class Work {
  @JobSchedule('0 0 1 1 *')
  @JobHandler('plain')
  plain(): void {}

  @JobHandler('daily')
  async daily(job: Job): Promise<void> {
    for (let day = 0; day < 30; day++) await job.sleep(`day ${day}`, '1d');
  }
}

const { PgQueueTestingModule, QueueTester } = await timed(
  'import',
  () => import('nestjs-pg-queue/testing'),
);
const boot = async () => {
  const imports = [PgQueueTestingModule.forRoot()];
  return (await Test.createTestingModule({ imports, providers: [Work] }).compile()).init();
};

const first = await timed('boot the first app', boot);
await timed('close it', () => first.close());
const app = await timed('boot the next app', boot);
const [queue, tester] = [app.get(QueueService), app.get(QueueTester)];
const runOne = () => queue.enqueue('plain', null).then(() => tester.runJobs());
await timed('enqueue and run the first job', runOne);
await timed('enqueue and run a job', runOne, 20);
await timed('the first reset', () => tester.reset());
await timed('reset', () => tester.reset(), 20);
await timed('advance', () => tester.advance('1h'), 20);
await queue.enqueue('daily', null);
await timed('advance through 30 sleeps', () => tester.advance('30d', { run: true }));
await queue.enqueueMany('plain', Array<{ payload: null }>(1000).fill({ payload: null }));
await timed('run 1000 jobs', () => tester.runJobs());
await timed('reset after them', () => tester.reset());
const beside = await timed('boot an app beside an open one', boot);
await timed(
  'change between two open apps',
  () => tester.enqueued().then(() => beside.get(QueueTester).enqueued()),
  10,
);
await Promise.all([app.close(), beside.close()]);
console.log(`${Math.round(process.memoryUsage.rss() / 1e6)} MB resident`);
