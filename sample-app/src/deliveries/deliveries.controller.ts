import {
  Body,
  ConflictException,
  Controller,
  HttpCode,
  NotFoundException,
  Param,
  Post,
  Sse,
  type MessageEvent,
} from '@nestjs/common';
import { QueueAdmin, QueueService } from 'nestjs-pg-queue';
import { isDeepStrictEqual } from 'node:util';
import { map, type Observable } from 'rxjs';
import { DataSource } from 'typeorm';
import { z } from 'zod';
import { Product, Sku } from '../products/product.entity.js';
import { slug } from '../slug.js';
import { Delivery, REMEMBERED } from './delivery.handler.js';

const JobId = z.string().regex(/^\d{1,18}$/);
const Note = z.object({
  number: slug,
  quantities: z
    .record(Sku, z.int().min(1).max(1000))
    .refine((all) => Object.keys(all).length > 0, 'Give a quantity for at least one product'),
});

@Controller('deliveries')
export class DeliveriesController {
  constructor(
    private readonly db: DataSource,
    private readonly queue: QueueService,
    private readonly admin: QueueAdmin,
  ) {}

  /** The note's number is the job's key, so a note that is sent again adds nothing twice. */
  @Post()
  @HttpCode(202)
  async book(
    @Body({ schema: Note }) { number, quantities }: z.infer<typeof Note>,
  ): Promise<{ id: string; duplicate: boolean }> {
    const lines = Object.keys(quantities)
      .sort()
      .map((sku) => ({ sku, quantity: quantities[sku]! }));
    for (const { sku } of lines) {
      if (await this.db.manager.existsBy(Product, { sku })) continue;
      throw new NotFoundException(`There is no product ${sku}`);
    }

    const booked = await this.queue.enqueue(Delivery, lines, {
      unique: { key: number, for: REMEMBERED },
    });
    const earlier = booked.duplicate && (await this.admin.getJob(booked.id));
    if (!earlier) return booked;
    if (!isDeepStrictEqual(earlier.payload, lines)) {
      throw new ConflictException(`Note ${number} was booked with other quantities`);
    }
    // A job that was stopped keeps its steps, so its retry adds only the rest.
    if (['cancelled', 'dead'].includes(earlier.state)) await this.admin.retry(booked.id);
    return booked;
  }

  /** Works on any pod, whichever one runs the job. */
  @Sse(':id/progress')
  async progress(@Param('id', { schema: JobId }) id: string): Promise<Observable<MessageEvent>> {
    const job = await this.admin.getJob(id);
    if (job?.queue !== Delivery.name) throw new NotFoundException(`There is no delivery ${id}`);
    return this.queue.watch(id).pipe(map(({ state, progress }) => ({ data: { state, progress } })));
  }
}
