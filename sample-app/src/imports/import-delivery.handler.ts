import { Injectable } from '@nestjs/common';
import { defineQueue, JobHandler, OnJobDead, type Job } from 'nestjs-pg-queue';
import type { EntityManager } from 'typeorm';
import { Changes } from '../live/changes.js';
import type { DeliveryRow } from './delivery-row.js';

const ROWS_PER_STEP = 500;

export const ImportDelivery = defineQueue<DeliveryRow[]>('import-delivery');

@Injectable()
export class ImportDeliveryHandler {
  constructor(private readonly changes: Changes) {}

  /** Adding stock twice would be wrong, so each step commits with the record that it is done. */
  @JobHandler(ImportDelivery)
  async import(job: Job<DeliveryRow[]>): Promise<void> {
    const total = job.payload.length;
    for (let done = 0; done < total;) {
      const rows = job.payload.slice(done, done + ROWS_PER_STEP);
      const add = async (manager: EntityManager): Promise<void> => {
        await addStock(rows, manager);
        const count = 'UPDATE imports SET done = done + $2 WHERE job_id = $1';
        await manager.query(count, [job.id, rows.length]);
        await this.changes.announce({ part: 'products' }, manager);
        await this.changes.announce({ part: 'imports' }, manager);
      };
      await job.step(`from-row-${done}`, add, { transaction: true });
      done += rows.length;
      job.progress({ done, total });
    }
  }

  @OnJobDead(ImportDelivery)
  async showDeath(): Promise<void> {
    await this.changes.announce({ part: 'imports' });
  }
}

async function addStock(rows: DeliveryRow[], manager: EntityManager): Promise<void> {
  // Sorted, so that two imports lock their products in the same order.
  await manager.query(
    `INSERT INTO products (sku, name, price_cents, stock)
     SELECT * FROM json_to_recordset($1) AS row (sku text, name text, price int, quantity int)
     ORDER BY sku
     ON CONFLICT (sku) DO UPDATE
     SET name = excluded.name, price_cents = excluded.price_cents, stock = products.stock + excluded.stock`,
    [JSON.stringify(rows)],
  );
}
