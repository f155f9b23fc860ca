import { Injectable } from '@nestjs/common';
import { JobHandler, JobSchedule, QueueService } from 'nestjs-pg-queue';
import { randomInt } from 'node:crypto';

const SELLERS = ['north-pottery', 'tea-house', 'copper-works'];
const WAVE_MS = 150_000;

@Injectable()
export class TrafficHandler {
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
