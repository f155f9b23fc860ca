import { Injectable } from '@nestjs/common';
import { type Job, JobHandler, PermanentError } from 'nestjs-pg-queue';
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

const oneIn = (times: number): boolean => randomInt(times) === 0;

/** Handlers that take a while and sometimes fail, and do nothing else. */
@Injectable()
export class PretendHandlers {
  @JobHandler('resize-photo', { concurrency: 6, keepFor: '10m' })
  async resize(job: Job<{ photo: number }>): Promise<{ bytes: number }> {
    await sleep(randomInt(50, 400));
    if (oneIn(400)) throw new PermanentError(`Photo ${job.payload.photo} is not an image`);
    return { bytes: randomInt(2e4, 2e5) };
  }

  @JobHandler('sync-listing', { maxAttempts: 2, rateLimit: { max: 20, per: '1s' }, keepFor: '10m' })
  async sync(): Promise<void> {
    await sleep(randomInt(20, 200));
    if (oneIn(15)) throw new Error('The marketplace answered 503');
  }

  @JobHandler('total-ledger', { keepFor: '10m' })
  async total(): Promise<{ entries: number }> {
    await sleep(randomInt(300, 1500));
    return { entries: randomInt(500) };
  }

  @JobHandler('pay-seller', { keepFor: '10m' })
  async pay(job: Job<{ iban: string }>): Promise<void> {
    await job.step('reserve', () => ({ reservation: randomInt(1e6) }));
    job.progress({ percent: 50 });
    await job.sleep('clearing', '5s');
    if (oneIn(25)) throw new PermanentError(`The bank refused account ${job.payload.iban}`);
  }
}
