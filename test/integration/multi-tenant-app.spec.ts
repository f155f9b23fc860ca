import { AsyncLocalStorage } from 'node:async_hooks';
import { randomBytes } from 'node:crypto';
import { Injectable, UseGuards, ValidationPipe } from '@nestjs/common';
import { IsEmail } from 'class-validator';
import {
  aesGcmCodec,
  CurrentJob,
  JobHandler,
  JobPayload,
  QueueAdmin,
  ScheduleService,
} from 'nestjs-pg-queue';
import { createReads } from '../../packages/dashboard/src/api/reads.js';
import { dashboardSources } from '../../packages/dashboard/src/api/sources.js';
import { Redactor } from '../../packages/dashboard/src/redaction/redactor.js';
import { QueueEngine } from '../../packages/queue/src/engine.js';
import { until } from '../support/index.js';
import { jobsHarness } from './jobs-harness.js';

const { start, job: jobRow, reaches } = await jobsHarness();
const [oldKey, newKey] = [randomBytes(32), randomBytes(32)];
const tenant = new AsyncLocalStorage<string>();
const email = 'ann@example.com';

class WelcomeDto {
  @IsEmail()
  email!: string;
}

@Injectable()
class HasTenant {
  canActivate = (context) => context.getArgByIndex(0).group !== undefined;
}

@Injectable()
class Welcome {
  @JobHandler('welcome', { maxAttempts: 1 })
  @UseGuards(HasTenant)
  send(@JobPayload(ValidationPipe) dto: WelcomeDto, @CurrentJob() job) {
    job.log(`Wrote to ${dto.email}`);
    return job.group;
  }
}

test('a guard, a DTO, hooks, rotated keys, a redacted log, erasure and a schedule work together', async () => {
  const beforeEnqueue = (job) => {
    job.group ??= tenant.getStore();
    job.tags = ['user:ann'];
  };
  const producer = await start({ codec: aesGcmCodec([oldKey]), beforeEnqueue });
  const enqueue = (payload) => producer.queue.enqueue('welcome', payload);
  const good = await tenant.run('acme', enqueue, { email });
  const invalid = await tenant.run('acme', enqueue, { email: 'nobody' });
  const refused = await enqueue({ email });

  const reported = {};
  const { app, queue } = await start({
    codec: aesGcmCodec([newKey, oldKey]),
    onError: (error, job) => void (reported[job.id] = error.message),
    providers: [Welcome],
  });
  expect(await queue.result(good.id)).toBe('acme');
  for (const { id } of [invalid, refused]) await reaches(id, 'dead');
  await until(() => Object.keys(reported).length === 2);
  expect(reported).toEqual({
    [invalid.id]: 'email must be an email',
    [refused.id]: 'The guard HasTenant refused the job.',
  });

  const admin = app.get(QueueAdmin);
  expect((await admin.getJob(good.id)).log).toMatchObject([{ message: `Wrote to ${email}` }]);
  expect(JSON.stringify(await jobRow(good.id))).not.toContain(email);
  const sources = dashboardSources(app.get(QueueEngine).database);
  const page = JSON.stringify(
    await createReads(sources, new Redactor(['email'])).job({ id: good.id }),
  );
  expect(page).toContain('Wrote to');
  expect(page).not.toContain(email);

  expect(await admin.deleteMany({ tag: 'user:ann' })).toBe(3);
  expect((await admin.listJobs({ queue: 'welcome' })).jobs).toEqual([]);

  const schedules = app.get(ScheduleService);
  const digest = { queue: 'digest', cron: '0 0 1 1 *', group: 'acme', payload: { email } };
  await schedules.upsert('digest', { ...digest, overlap: 'skip' });
  const { id } = await schedules.runNow('digest');
  expect(await schedules.runNow('digest')).toEqual({ id, duplicate: true });
  expect(await admin.getJob(id)).toMatchObject({ group: 'acme', payload: { email } });
  expect(JSON.stringify(await jobRow(id))).not.toContain(email);
});
