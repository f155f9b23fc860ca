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
import { type BaseJob, untilWaiting } from '@pg-queue/queue';
import { lastValueOf } from '../discovery/last-value.js';
import { JOB, type Parameter, parametersOf, PAYLOAD } from './job-parameters.js';

const CONTEXT_TYPE = 'job';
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
  private readonly pipes: object[];
  private readonly filters: object[];
  private readonly parameters: Parameter[];
  private readonly types: (Type | undefined)[];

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
    this.pipes = read(PIPES_METADATA);
    // Nest tries the last filter first.
    this.filters = read(EXCEPTION_FILTERS_METADATA).toReversed();
    this.parameters = parametersOf(prototype, name);
    this.types = (Reflect.getMetadata(PARAMTYPES_METADATA, prototype, name) ?? []) as Type[];
    const ofParameters = this.parameters.flatMap(({ pipes }) => pipes);
    const { guards, interceptors, pipes, filters } = this;
    this.enhancers = [...new Set([guards, interceptors, pipes, filters, ofParameters].flat())];
  }

  async call(call: Call): Promise<unknown> {
    try {
      if (this.guards.length > 0) await this.passGuards(call);
      return await (this.interceptors.length > 0 ? this.intercept(call) : this.handle(call));
    } catch (error) {
      // A filter may throw another error in its place. What it returns is dropped.
      const filter = instancesOf<ExceptionFilter>(this.filters, call).find(catches(error));
      await lastValueOf(await filter?.catch(error, this.contextOf(call)));
      throw error;
    }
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
    const next = (): Promise<unknown> => {
      const run = untilWaiting(args[0] as BaseJob | BaseJob[], () => this.handle(call));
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
    } catch (error) {
      // An interceptor may give up early, as RxJS's `timeout` does. A retry must not overlap the handler.
      await Promise.allSettled(runs);
      throw error;
    }
  }

  /** Parameters without a decorator get the job and the batch, as those of a plain handler do. */
  private async handle(call: Call): Promise<unknown> {
    const { parameters } = this;
    const has = (wanted: string): boolean => parameters.some(({ data }) => data === wanted);
    if (this.pipes.length > 0 && !has(PAYLOAD)) {
      for (const job of [call.args[0]].flat() as OpenJob[])
        job.payload = await transform(job.payload, this.pipes, { type: 'body' }, call);
    }
    const args = call.args.slice(has(JOB) ? 1 : 0);
    const values = new Map<number, unknown>();
    for (const parameter of parameters)
      values.set(parameter.index, await this.valueOf(parameter, call));
    const length = Math.max(values.size + args.length, ...parameters.map(({ index }) => index + 1));
    return call.invoke(
      Array.from({ length }, (_, index) => (values.has(index) ? values.get(index) : args.shift())),
    );
  }

  private async valueOf(parameter: Parameter, call: Call): Promise<unknown> {
    const { index, data, factory, pipes, schema } = parameter;
    const value: unknown = await factory(data, this.contextOf(call));
    if (data === JOB) return value;
    // ValidationPipe checks a body, and by default passes over a custom parameter.
    const kind = data === PAYLOAD ? { type: 'body' } : { type: 'custom', data };
    const metadata = { ...kind, metatype: this.types[index], schema } as ArgumentMetadata;
    return transform(value, [...this.pipes, ...pipes], metadata, call);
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
    for (const pipe of instancesOf<PipeTransform>(pipes, call))
      value = await pipe.transform(value, metadata);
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
