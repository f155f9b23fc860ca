import { Injectable } from '@nestjs/common';
import { defineQueue, Job, JobHandler, type PayloadOf } from 'nestjs-pg-queue';
import { z } from 'zod';

const current = z.object({ recipients: z.array(z.string()) });
const earlier = z.object({ to: z.string() }).transform(({ to }) => ({ recipients: [to] }));

export const Mail = defineQueue('mail', { schema: z.union([current, earlier]) });

@Injectable()
export class Mailer {
  @JobHandler(Mail)
  send(job: Job<PayloadOf<typeof Mail>>): string {
    return `Sent to ${job.payload.recipients.join(' and ')}`;
  }
}
