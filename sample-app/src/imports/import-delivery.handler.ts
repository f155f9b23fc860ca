import { Injectable } from '@nestjs/common';
import { defineQueue, JobHandler, type Job } from 'nestjs-pg-queue';
import type { EntityManager } from 'typeorm';
import type { DeliveryRow } from './delivery-row.js';

const ROWS_PER_STEP = 500;

export const ImportDelivery = defineQueue<DeliveryRow[]>('import-delivery');

@Injectable()
export class ImportDeliveryHandler {
  /** Adding stock twice would be wrong, so each step commits with the record that it is done. */
  @JobHandler(ImportDelivery)
  async import(job: Job<DeliveryRow[]>): Promise<void> {
    const total = job.payload.length;
    for (let done = 0; done < total;) {
      const rows = job.payload.slice(done, done + ROWS_PER_STEP);
      await job.step(`from-row-${done}`, (manager) => addStock(rows, manager), {
        transaction: true,
      });
      done += rows.length;
      job.progress({ done, total });
    }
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
