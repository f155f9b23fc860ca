import { Injectable } from '@nestjs/common';
import { defineQueue, JobHandler, type Job } from 'nestjs-pg-queue';
import type { EntityManager } from 'typeorm';
import { Changes } from '../live/changes.js';
import { Product } from '../products/product.entity.js';

export interface Line {
  sku: string;
  quantity: number;
}

export const Delivery = defineQueue<Line[]>('delivery');

/** How long a delivery note's number is remembered. */
export const REMEMBERED = '30d';

@Injectable()
export class DeliveryHandler {
  constructor(private readonly changes: Changes) {}

  /** Adding stock twice would be wrong, so each step commits with the record that it is done. */
  @JobHandler(Delivery, { keepFor: REMEMBERED })
  async unload(job: Job<Line[]>): Promise<void> {
    for (const [index, { sku, quantity }] of job.payload.entries()) {
      // Slow enough to watch, and to cancel on the dashboard.
      await job.sleep(`unload ${sku}`, '2s');
      const add = async (manager: EntityManager): Promise<void> => {
        await manager.increment(Product, { sku }, 'stock', quantity);
        await this.changes.announce({ part: 'products' }, manager);
        job.progress({ done: index + 1, total: job.payload.length });
      };
      await job.step(`add ${sku}`, add, { transaction: true });
    }
  }
}
