import {
  type ArgumentMetadata,
  type CanActivate,
  type ExceptionFilter,
  ForbiddenException,
  HttpException,
  type NestInterceptor,
  type PipeTransform,
  type Type,
} from '@nestjs/common';
import {
  EXCEPTION_FILTERS_METADATA,
  FILTER_CATCH_EXCEPTIONS,
  GUARDS_METADATA,
  INTERCEPTORS_METADATA,
  PARAMTYPES_METADATA,
  PIPES_METADATA,
} from '@nestjs/common/constants.js';
import { GuardsConsumer } from '@nestjs/core/guards/guards-consumer.js';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { InterceptorsConsumer } from '@nestjs/core/interceptors/interceptors-consumer.js';
import { isThenable } from '@pg-queue/common';
import { type BaseJob, untilWaiting } from '@pg-queue/queue';
import { lastValueOf } from './last-value.js';
import { JOB, type Parameter, parametersOf, PAYLOAD, type Pipe } from './job-parameters.js';

const CONTEXT_TYPE = 'job';
const ignore = (): void => undefined;
const guardsConsumer = new GuardsConsumer();
const interceptorsConsumer = new InterceptorsConsumer();

type Method = (...args: unknown[]) => unknown;
type OpenJob = { payload: unknown };

/** One call of the method. */
export interface Call {
  instance: object;
  /** The job, or a batch's jobs and the batch. */
  args: unknown[];
  /** The instance of each of the method's `enhancers`. */
  instances: ReadonlyMap<object, object>;
  invoke: (args: unknown[]) => unknown;
}

/** What the pipes were given for each job, and what they made of it. */
type Piped = Map<OpenJob, { given: unknown; made: unknown }>;

/**
 * A handler's method with the guards, interceptors, pipes and filters that stand on it. Nest's
 * `ExternalContextCreator` would add the global ones and the class's, which are written for HTTP.
 */
export class EnhancedMethod {
  /** Classes or instances, as the decorators were given them. */
  readonly enhancers: readonly object[];
  private readonly callback: Method;
  private readonly guards: object[];
  private readonly interceptors: object[];
  private readonly pipes: Pipe[];
  private readonly filters: object[];
  private readonly parameters: (Parameter & { metadata: ArgumentMetadata })[];
  private readonly takesJob: boolean;
  /** With no parameter for the payload, the method's pipes change `job.payload`. */
  private readonly pipesJobs: boolean;

  /** Gives nothing for a plain method, which is then called directly. */
  static of(prototype: object, name: string): EnhancedMethod | undefined {
    if (typeof Reflect.get(prototype, name) !== 'function') return undefined;
    const method = new EnhancedMethod(prototype, name);
    return method.enhancers.length + method.parameters.length > 0 ? method : undefined;
  }

  private constructor(prototype: object, name: string) {
    this.callback = Reflect.get(prototype, name) as Method;
    const read = (key: string): object[] =>
      (Reflect.getMetadata(key, this.callback) ?? []) as object[];
    this.guards = read(GUARDS_METADATA);
    this.interceptors = read(INTERCEPTORS_METADATA);
    this.pipes = read(PIPES_METADATA) as Pipe[];
    // Nest tries the last filter first.
    this.filters = read(EXCEPTION_FILTERS_METADATA).toReversed();
    const types = (Reflect.getMetadata(PARAMTYPES_METADATA, prototype, name) ?? []) as Type[];
    this.parameters = parametersOf(prototype, name).map((parameter) => {
      const { index, data, pipes, schema } = parameter;
      // ValidationPipe checks a body, and by default passes over a custom parameter.
      const kind = data === PAYLOAD ? { type: 'body' } : { type: 'custom', data };
      const metadata = { ...kind, metatype: types[index], schema } as ArgumentMetadata;
      return { ...parameter, pipes: [...this.pipes, ...pipes], metadata };
    });
    this.takesJob = this.parameters.some(({ data }) => data === JOB);
    this.pipesJobs = this.pipes.length > 0 && !this.parameters.some(({ data }) => data === PAYLOAD);
    const ofParameters = this.parameters.flatMap(({ pipes }) => pipes);
    const { guards, interceptors, pipes, filters } = this;
    this.enhancers = [...new Set([guards, interceptors, pipes, filters, ofParameters].flat())];
  }

  call(call: Call): Promise<unknown> {
    const inner = (): Promise<unknown> =>
      this.interceptors.length > 0 ? this.intercept(call) : this.handle(call);
    const ended = this.guards.length > 0 ? this.passGuards(call).then(inner) : inner();
    return this.filters.length > 0 ? ended.catch((error) => this.filter(error, call)) : ended;
  }

  /** A filter may throw another error in its place. What it returns is dropped. */
  private async filter(error: unknown, call: Call): Promise<never> {
    const filter = instancesOf<ExceptionFilter>(this.filters, call).find(catches(error));
    await lastValueOf(await filter?.catch(error, this.contextOf(call)));
    throw error;
  }

  private async passGuards(call: Call): Promise<void> {
    const { args, instance } = call;
    for (const guard of instancesOf<CanActivate>(this.guards, call)) {
      if (!(await guardsConsumer.tryActivate([guard], args, instance, this.callback, CONTEXT_TYPE)))
        throw new ForbiddenException(`The guard ${guard.constructor.name} refused the job.`);
    }
  }

  private async intercept(call: Call): Promise<unknown> {
    const { args, instance } = call;
    const interceptors = instancesOf<NestInterceptor>(this.interceptors, call);
    const runs: Promise<unknown>[] = [];
    const piped: Piped | undefined = this.pipesJobs ? new Map() : undefined;
    const next = (): Promise<unknown> => {
      const run = untilWaiting(
        args[0] as BaseJob | BaseJob[],
        () => this.handle(call, piped),
        runs.length > 0,
      );
      runs.push(run);
      return run;
    };
    try {
      return await lastValueOf(
        await interceptorsConsumer.intercept(
          interceptors,
          args,
          instance,
          this.callback,
          next,
          CONTEXT_TYPE,
        ),
      );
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
      job.payload = await transform(given, this.pipes, { type: 'body' }, call);
      piped?.set(job, { given, made: job.payload });
    }
  }

  private async handle(call: Call, piped?: Piped): Promise<unknown> {
    if (this.pipesJobs) await this.pipeJobs(call, piped);
    const context = this.contextOf(call);
    const args: unknown[] = [];
    for (const { index, data, factory, pipes, metadata } of this.parameters) {
      const value = factory(data, context);
      args[index] = data === JOB ? value : await transform(value, pipes, metadata, call);
    }
    // Parameters without a decorator get the job and the batch, as those of a plain handler do.
    for (let index = 0, next = this.takesJob ? 1 : 0; next < call.args.length; index++) {
      if (!(index in args)) args[index] = call.args[next++];
    }
    return call.invoke(args);
  }

  private contextOf({ args, instance }: Call): ExecutionContextHost {
    const context = new ExecutionContextHost(args, instance.constructor as Type, this.callback);
    context.setType(CONTEXT_TYPE);
    return context;
  }
}

function instancesOf<Instance>(enhancers: readonly object[], { instances }: Call): Instance[] {
  return enhancers.map((enhancer) => instances.get(enhancer) as Instance);
}

function catches(error: unknown): (filter: ExceptionFilter) => boolean {
  return (filter) => {
    const types = (Reflect.getMetadata(FILTER_CATCH_EXCEPTIONS, filter.constructor) ??
      []) as Type[];
    return types.length === 0 || types.some((type) => error instanceof type);
  };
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
      value = await (call.instances.get(pipe) as PipeTransform).transform(value, metadata);
    return value;
  } catch (error) {
    // ValidationPipe keeps what is wrong for an HTTP response. The job's stored error must say it.
    if (error instanceof HttpException) {
      const { message } = error.getResponse() as { message?: unknown };
      if (Array.isArray(message)) error.message = message.join('; ');
    }
    throw error;
  }
}
