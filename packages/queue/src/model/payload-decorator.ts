import type { Batch } from './job.js';

type JobOf<Payload> = { readonly payload: Payload; readonly signal: AbortSignal };

type ParameterAt<Method, Index> = Method extends (...parameters: infer All) => unknown
  ? Index extends keyof All
    ? All[Index]
    : unknown
  : unknown;

/** The payload type that a handler's parameter declares: as a job's, as a batch's, or bare. */
type Declared<Parameter, Payload> = [NonNullable<Parameter>] extends [
  JobOf<infer Own> | readonly JobOf<infer Own>[],
]
  ? Own
  : [NonNullable<Parameter>] extends [Record<keyof Batch, unknown>]
    ? unknown
    : [Payload[]] extends [Parameter]
      ? unknown
      : Parameter;

type Check<Parameter, Payload, Base> = [Payload] extends [Declared<Parameter, Payload>]
  ? unknown
  : [Declared<Parameter, Payload>] extends [Base]
    ? unknown
    : { 'The method must take this payload': Payload };

/**
 * A decorator that compiles only on a handler that takes `Payload`, or declares a subtype of `Base`.
 * It asks nothing of the result, and lets the handler take other payloads too.
 */
export type PayloadDecorator<Payload, Base = never> = unknown extends Payload
  ? MethodDecorator
  : <Method extends (...parameters: never[]) => unknown>(
      target: object,
      key: string | symbol,
      descriptor: TypedPropertyDescriptor<Method> &
        Check<ParameterAt<Method, '0'>, Payload, Base> &
        Check<ParameterAt<Method, '1'>, Payload, Base>,
    ) => void;
