import {
  createParamDecorator,
  type ExecutionContext,
  type PipeTransform,
  type Type,
} from '@nestjs/common';
import { ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import type { Job } from '@pg-queue/queue';

/** These are text, so that the ES module and the CommonJS build agree on them. */
export const PAYLOAD = 'nestjs-pg-queue.payload';
export const JOB = 'nestjs-pg-queue.job';

export type Pipe = PipeTransform | Type<PipeTransform>;

/** What `createParamDecorator` records for one parameter. */
export interface Parameter {
  index: number;
  data: unknown;
  pipes: Pipe[];
  factory: (data: unknown, context: ExecutionContext) => unknown;
  /** Nest 12 passes it on to pipes. */
  schema?: unknown;
}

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

/** Those of `@Body()` and the like have no factory, and mean nothing for a job. */
export function parametersOf(prototype: object, method: string): Parameter[] {
  const all = Reflect.getMetadata(ROUTE_ARGS_METADATA, prototype.constructor, method) as
    Record<string, Parameter> | undefined;
  return Object.values(all ?? {}).filter(({ factory }) => typeof factory === 'function');
}
