import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { Job, JobHandler } from 'nestjs-pg-queue';
import { Piscina } from 'piscina';

const THREADS = 2;

@Injectable()
export class Primes implements OnModuleDestroy {
  private readonly pool = new Piscina<number, number>({
    filename: new URL('./count-primes.js', import.meta.url).href,
    maxThreads: THREADS,
  });

  @JobHandler('primes', { concurrency: THREADS, timeout: '1m' })
  count(job: Job<{ below: number }>): Promise<number> {
    return this.pool.run(job.payload.below, { signal: job.signal });
  }

  onModuleDestroy(): Promise<void> {
    return this.pool.destroy();
  }
}
