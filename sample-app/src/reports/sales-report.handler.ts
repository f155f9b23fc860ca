import { Injectable } from '@nestjs/common';
import { JobHandler, JobSchedule, type Job } from 'nestjs-pg-queue';
import { DataSource } from 'typeorm';

@Injectable()
export class SalesReportHandler {
  constructor(private readonly db: DataSource) {}

  /**
   * One job a night, however many pods run. It totals every finished day (UTC) that has no report
   * yet, so a missed night or a second run does no harm.
   */
  @JobSchedule('0 2 * * *')
  @JobHandler('sales-report')
  async write(job: Job): Promise<void> {
    await this.db.query(
      `INSERT INTO daily_sales (day, orders, cents)
       SELECT (placed_at AT TIME ZONE 'UTC')::date, count(*), sum(total_cents)
       FROM orders
       WHERE placed_at < date_trunc('day', $1::timestamptz, 'UTC')
         AND status NOT IN ('cancelled', 'refunded')
       GROUP BY 1
       ON CONFLICT (day) DO NOTHING`,
      [job.createdAt],
    );
  }
}
