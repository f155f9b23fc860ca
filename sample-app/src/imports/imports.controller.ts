import {
  Body,
  Controller,
  HttpCode,
  NotFoundException,
  Param,
  Post,
  Sse,
  UnsupportedMediaTypeException,
  type MessageEvent,
} from '@nestjs/common';
import { QueueAdmin, QueueService } from 'nestjs-pg-queue';
import { map, type Observable } from 'rxjs';
import { z } from 'zod';
import { EventStreams } from '../streams/event-streams.js';
import { ImportDelivery } from './import-delivery.handler.js';
import { readDelivery } from './read-delivery.js';

const JobId = z.string().regex(/^\d{1,18}$/);

@Controller('imports')
export class ImportsController {
  constructor(
    private readonly queue: QueueService,
    private readonly admin: QueueAdmin,
    private readonly streams: EventStreams,
  ) {}

  /** The whole file is checked first, so that a bad row cannot leave half an import behind. */
  @Post()
  @HttpCode(202)
  async start(@Body() file: unknown): Promise<{ id: string; rows: number }> {
    if (!Buffer.isBuffer(file)) {
      throw new UnsupportedMediaTypeException('Send the file as the body, with the type text/csv');
    }
    const rows = readDelivery(file);
    const { id } = await this.queue.enqueue(ImportDelivery, rows);
    return { id, rows: rows.length };
  }

  /** Works on any pod, whichever one runs the job. */
  @Sse(':id/progress')
  async progress(@Param('id', { schema: JobId }) id: string): Promise<Observable<MessageEvent>> {
    const job = await this.admin.getJob(id);
    if (job?.queue !== ImportDelivery.name) throw new NotFoundException(`There is no import ${id}`);
    const updates = this.queue.watch(id).pipe(map(({ state, progress }) => ({ state, progress })));
    return this.streams.of(updates);
  }
}
