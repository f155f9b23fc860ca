import {
  createParamDecorator,
  type ExecutionContext,
  type PipeTransform,
  type Type,
} from '@nestjs/common';
import type { Job } from '@pg-queue/queue';

/** These are text, so that the ES module and the CommonJS build agree on them. */
export const PAYLOAD = 'nestjs-pg-queue.payload';
export const JOB = 'nestjs-pg-queue.job';

type Pipe = PipeTransform | Type<PipeTransform>;

const jobParameter = createParamDecorator((wanted: string, context: ExecutionContext) => {
  const input = context.getArgByIndex<Job | Job[]>(0);
  if (wanted === JOB) return input;
  return Array.isArray(input) ? input.map((job) => job.payload) : input.payload;
});

/** Gives a handler's parameter the payload, through these pipes. A batch gives a list of payloads. */
export function JobPayload(...pipes: Pipe[]): ParameterDecorator {
  return jobParameter(PAYLOAD, ...pipes);
}

/** Gives a handler's parameter the job, or a batch's list of jobs. */
export function CurrentJob(): ParameterDecorator {
  return jobParameter(JOB);
}
