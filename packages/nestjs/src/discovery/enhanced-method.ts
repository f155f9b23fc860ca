import { AsyncResource } from 'node:async_hooks';
import * as nest from '@nestjs/common';
import {
  type ArgumentMetadata,
  type CanActivate,
  createParamDecorator,
  type ExceptionFilter,
  type ExecutionContext,
  ForbiddenException,
  HttpException,
  type NestInterceptor,
  type PipeTransform,
  type Type,
} from '@nestjs/common';
import { defer, isObservable, lastValueFrom, mergeAll, Observable } from 'rxjs';
import { isThenable } from '@pg-queue/common';
import {
  acceptedJobs,
  addErrorClasses,
  type BaseJob,
  type Job,
  untilWaiting,
} from '@pg-queue/queue';
import type { Declared, Parameter } from './nest-decorators.js';
import type { Instances } from './providers.js';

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

/** What a method is called for, as `context.getType()` gives it. */
export type ContextType = 'job' | 'notification';

// A replay gives a step's error its class back.
addErrorClasses(
  Object.values<unknown>(nest).filter(
    (member): member is nest.Type =>
      typeof member === 'function' && member.prototype instanceof Error,
  ),
);

const ignore = (): void => undefined;

type OpenJob = { payload: unknown };

/** One call of the method. */
interface Call extends Instances {
  /** The job, or a batch's jobs and the batch, or a channel's event. */
  args: unknown[];
  invoke: (args: unknown[]) => unknown;
}

/** What the pipes were given for each job, and what they made of it. */
type Piped = Map<OpenJob, { given: unknown; made: unknown }>;

/**
 * A method with the guards, interceptors, pipes and filters that stand on it. Nest's
 * `ExternalContextCreator` would add the global ones and a controller's, which are written for HTTP.
 */
export class EnhancedMethod {
  /** Classes or instances, as the decorators were given them. */
  readonly enhancers: readonly object[];
  /** A plain method is called directly. */
  readonly isPlain: boolean;
  private readonly parameters: (Parameter & { metadata: ArgumentMetadata })[];
  private readonly takesJob: boolean;
  /** With no parameter for the payload, the method's pipes change `job.payload`. */
  private readonly pipesJobs: boolean;

  constructor(
    private readonly declared: Declared,
    private readonly type: ContextType,
  ) {
    const { guards, interceptors, pipes, filters, parameters } = declared;
    this.parameters = parameters.map((parameter) => {
      const { data, metatype, schema } = parameter;
      // ValidationPipe checks a body, and by default passes over a custom parameter.
      const kind = data === PAYLOAD ? { type: 'body' } : { type: 'custom', data };
      const metadata = { ...kind, metatype, schema } as ArgumentMetadata;
      return { ...parameter, pipes: [...pipes, ...parameter.pipes], metadata };
    });
    this.takesJob = parameters.some(({ data }) => data === JOB);
    this.pipesJobs = pipes.length > 0 && !parameters.some(({ data }) => data === PAYLOAD);
    const ofParameters = parameters.flatMap((parameter) => parameter.pipes);
    this.enhancers = [...new Set([guards, interceptors, pipes, filters, ofParameters].flat())];
    this.isPlain = this.enhancers.length + parameters.length === 0;
  }

  call(call: Call): Promise<unknown> {
    const { guards, interceptors, filters } = this.declared;
    // That is also where a compensation finds the async context that the guards have set.
    const inner = (): Promise<unknown> =>
      interceptors.length > 0 || isUndoing(call) ? this.intercept(call) : this.handle(call);
    const ended = guards.length > 0 ? this.passGuards(call).then(inner) : inner();
    return filters.length > 0 ? ended.catch((error) => this.filter(error, call)) : ended;
  }

  /** A filter may throw another error in its place. What it returns is dropped. */
  private async filter(error: unknown, call: Call): Promise<never> {
    const filter = instancesOf<ExceptionFilter>(this.declared.filters, call).find((one) => {
      const types = this.declared.caughtBy(one);
      return types.length === 0 || types.some((type) => error instanceof type);
    });
    await lastValueOf(await filter?.catch(error, this.contextOf(call)));
    throw error;
  }

  private async passGuards(call: Call): Promise<void> {
    const context = this.contextOf(call);
    for (const guard of instancesOf<CanActivate>(this.declared.guards, call)) {
      try {
        if (await lastValueOf(await guard.canActivate(context))) continue;
      } catch (error) {
        if (!isUndoing(call)) throw error;
      }
      // No guard stops an undo, but each still runs, for the context that it sets.
      if (isUndoing(call)) continue;
      throw new ForbiddenException(`The guard ${guard.constructor.name} refused the ${this.type}.`);
    }
  }

  private async intercept(call: Call): Promise<unknown> {
    const context = this.contextOf(call);
    const runs: Promise<unknown>[] = [];
    const piped: Piped | undefined = this.pipesJobs ? new Map() : undefined;
    const innermost = defer(() => {
      const jobs = call.args[0] as BaseJob | BaseJob[];
      const handle = (): Promise<unknown> => this.handle(call, piped);
      const run = this.type === 'job' ? untilWaiting(jobs, handle, runs.length > 0) : handle();
      runs.push(run);
      return run;
    });
    const outermost = instancesOf<NestInterceptor>(this.declared.interceptors, call).reduceRight(
      (inner, interceptor) =>
        defer(async () =>
          interceptor.intercept(context, { handle: () => inThisScope(inner) }),
        ).pipe(mergeAll()),
      innermost,
    );
    try {
      return await lastValueOf(outermost);
    } finally {
      // An interceptor may end early, as RxJS's `timeout` does. Neither a retry nor the next job of
      // its ordering key may overlap the handler.
      for (const run of runs) await run.catch(ignore);
    }
  }

  /** When an interceptor retries, the pipes get the same input again, as they do for a controller. */
  private async pipeJobs(call: Call, piped?: Piped): Promise<void> {
    for (const job of [call.args[0]].flat() as OpenJob[]) {
      const earlier = piped?.get(job);
      const given = earlier && Object.is(earlier.made, job.payload) ? earlier.given : job.payload;
      job.payload = await transform(given, this.declared.pipes, { type: 'body' }, call);
      piped?.set(job, { given, made: job.payload });
    }
  }

  private async handle(call: Call, piped?: Piped): Promise<unknown> {
    // A gap has no payload to check, and a pipe that refused it would hide the loss.
    const isGap = this.type === 'notification' && (call.args[0] as { type: string }).type === 'gap';
    if (this.pipesJobs && !isGap) await this.pipeJobs(call, piped);
    const context = this.contextOf(call);
    const args: unknown[] = [];
    for (const { index, data, factory, pipes, metadata } of this.parameters) {
      const value = factory(data, context);
      args[index] = data === JOB || isGap ? value : await transform(value, pipes, metadata, call);
    }
    // Parameters without a decorator get the job and the batch, as those of a plain handler do.
    for (let index = 0, next = this.takesJob ? 1 : 0; next < call.args.length; index++) {
      if (!(index in args)) args[index] = call.args[next++];
    }
    return call.invoke(args);
  }

  private contextOf({ args, provider }: Call): ExecutionContext {
    const [first, second] = [() => args[0], () => args[1]];
    return {
      getType: () => this.type,
      getClass: () => provider.constructor,
      getHandler: () => this.declared.handler,
      getArgs: () => args,
      getArgByIndex: (index: number) => args[index],
      // An enhancer that is shared with a controller or a gateway finds the job in its usual place.
      switchToHttp: () => ({ getRequest: first, getResponse: second, getNext: ignore }),
      switchToRpc: () => ({ getData: first, getContext: second }),
      switchToWs: () => ({ getClient: first, getData: second, getPattern: ignore }),
    } as unknown as ExecutionContext;
  }
}

/** An Observable does its work only once subscribed to, as Nest does for a controller's. */
export function lastValueOf(returned: unknown): unknown {
  return isObservable(returned) ? lastValueFrom(returned, { defaultValue: undefined }) : returned;
}

/** An interceptor may call `handle` inside an async context, and leave the subscribing until later. */
function inThisScope(source: Observable<unknown>): Observable<unknown> {
  const scope = new AsyncResource('PgQueueInterceptor');
  return new Observable((subscriber) => scope.runInAsyncScope(() => source.subscribe(subscriber)));
}

function isUndoing({ args }: Call): boolean {
  return (args[0] as Partial<BaseJob>).isCompensating === true;
}

function instancesOf<Instance>(enhancers: readonly object[], call: Call): Instance[] {
  return enhancers.map((enhancer) => call.enhancers.get(enhancer) as Instance);
}

async function transform(
  value: unknown,
  pipes: readonly object[],
  metadata: ArgumentMetadata,
  call: Call,
): Promise<unknown> {
  try {
    // A custom parameter's factory may be async.
    if (isThenable(value)) value = await value;
    for (const pipe of pipes)
      value = await (call.enhancers.get(pipe) as PipeTransform).transform(value, metadata);
    return value;
  } catch (error) {
    // A stricter DTO does not get to refuse a workflow that is under way.
    const isRefusal = error instanceof nest.BadRequestException;
    if (isUndoing(call) || (isRefusal && acceptedJobs.has(call.args[0] as object))) return value;
    // ValidationPipe keeps what is wrong for an HTTP response. The job's stored error must say it.
    if (error instanceof HttpException) {
      const { message } = error.getResponse() as { message?: unknown };
      if (Array.isArray(message)) error.message = message.join('; ');
    }
    throw error;
  }
}
