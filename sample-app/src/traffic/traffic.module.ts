import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { ConsoleLogger, Injectable, Module } from '@nestjs/common';
import { type Job, JobHandler, JobSchedule, PermanentError, QueueService } from 'nestjs-pg-queue';

const SELLERS = ['north-pottery', 'tea-house', 'copper-works'];
const WAVE_MS = 150_000;

@Injectable()
class TrafficHandler {
  constructor(private readonly queue: QueueService) {}

  /** Enqueues two seconds' worth of jobs, in waves that the workers just keep up with. */
  @JobSchedule('*/2 * * * * *')
  @JobHandler('make-traffic', { keepFor: 0 })
  async enqueue(): Promise<void> {
    const wave = 1.4 + Math.sin((2 * Math.PI * Date.now()) / WAVE_MS);
    const some = <T>(mean: number, make: () => T): T[] =>
      Array.from({ length: Math.round(mean * wave * (0.7 + Math.random() * 0.6)) }, make);
    const seller = (): string | undefined => SELLERS[randomInt(SELLERS.length)];

    await this.queue.enqueueMany(
      'resize-photo',
      some(24, () => ({ payload: { photo: randomInt(1e4, 1e5), width: 800 }, group: seller() })),
    );
    await this.queue.enqueueMany(
      'sync-listing',
      some(12, () => ({ payload: { listing: randomInt(1e4, 1e5) }, delay: randomInt(20_000) })),
    );
    const payload = { seller: seller(), cents: randomInt(1e5), iban: 'XX00 0000 0000 0000' };
    await this.queue.enqueueFlow({
      sales: { queue: 'total-ledger', payload },
      refunds: { queue: 'total-ledger', payload },
      transfer: { queue: 'pay-seller', payload, after: ['sales', 'refunds'] },
      book: { queue: 'total-ledger', payload, after: ['transfer'] },
    });
  }
}

const oneIn = (times: number): boolean => randomInt(times) === 0;

/** Handlers that take a while and sometimes fail, and do nothing else. */
@Injectable()
class PretendHandlers {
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

const isPretend = (message: unknown): boolean =>
  /"(resize-photo|sync-listing|pay-seller)"/.test(String(message));

/** Leaves the made-up failures to the dashboard, so that they do not bury the shop's own log. */
export class QuietLogger extends ConsoleLogger {
  override warn(message: unknown, ...rest: unknown[]): void {
    if (!isPretend(message)) super.warn(message, ...rest);
  }

  override error(message: unknown, ...rest: unknown[]): void {
    if (!isPretend(message)) super.error(message, ...rest);
  }
}

/** Made-up work for the dashboard to show. It touches none of the shop's tables. */
@Module({ providers: [TrafficHandler, PretendHandlers] })
export class TrafficModule {}
