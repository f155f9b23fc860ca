import {
  Body,
  Controller,
  Get,
  HttpCode,
  NotFoundException,
  Param,
  Post,
  Query,
  Sse,
  UnsupportedMediaTypeException,
  type MessageEvent,
} from '@nestjs/common';
import { QueueAdmin, QueueService } from 'nestjs-pg-queue';
import { createHash } from 'node:crypto';
import { map, type Observable } from 'rxjs';
import { DataSource } from 'typeorm';
import { z } from 'zod';
import { Changes } from '../live/changes.js';
import { ImportDelivery } from './import-delivery.handler.js';
import { readDelivery } from './read-delivery.js';

const JobId = z.string().regex(/^\d{1,18}$/);
const Upload = z.object({
  name: z
    .string()
    .regex(/^\P{Cc}{1,255}$/u)
    .default('delivery.csv'),
  /** `true` for a second delivery of the very same goods. */
  again: z.stringbool().default(false),
});

@Controller('imports')
export class ImportsController {
  constructor(
    private readonly db: DataSource,
    private readonly queue: QueueService,
    private readonly admin: QueueAdmin,
    private readonly changes: Changes,
  ) {}

  /** The whole file is checked first, so that a bad row cannot leave half an import behind. */
  @Post()
  @HttpCode(202)
  async start(
    @Body() file: unknown,
    @Query({ schema: Upload }) { name, again }: z.infer<typeof Upload>,
  ): Promise<{ id: string; rows: number; duplicate: boolean }> {
    if (!Buffer.isBuffer(file)) {
      throw new UnsupportedMediaTypeException('Send the file as the body, with the type text/csv');
    }
    const rows = readDelivery(file);
    // The same rows within a week are the same note, whatever the file is called.
    const key = createHash('sha256').update(JSON.stringify(rows)).digest('hex');
    const once = again ? {} : ({ unique: { key, for: '7d' } } as const);

    return this.db.transaction(async (manager) => {
      const { id, duplicate } = await this.queue.enqueue(ImportDelivery, rows, {
        ...once,
        manager,
      });
      if (!duplicate) {
        await manager.query('INSERT INTO imports VALUES ($1, $2, $3)', [id, name, rows.length]);
        await this.changes.announce({ part: 'imports' }, manager);
      }
      return { id, rows: rows.length, duplicate };
    });
  }

  /** The latest five. `state` is the job's, or null once the job is no longer kept. */
  @Get()
  latest(): Promise<object[]> {
    return this.db.query(
      `SELECT job_id AS id, name, total, done, (SELECT state FROM pgqueue.jobs WHERE id = job_id)
       FROM imports ORDER BY job_id DESC LIMIT 5`,
    );
  }

  /** Works on any pod, whichever one runs the job. */
  @Sse(':id/progress')
  async progress(@Param('id', { schema: JobId }) id: string): Promise<Observable<MessageEvent>> {
    const job = await this.admin.getJob(id);
    if (job?.queue !== ImportDelivery.name) throw new NotFoundException(`There is no import ${id}`);
    return this.queue.watch(id).pipe(map(({ state, progress }) => ({ data: { state, progress } })));
  }
}
