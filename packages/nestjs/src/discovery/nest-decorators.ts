import {
  type ArgumentMetadata,
  Catch,
  createParamDecorator,
  type ExecutionContext,
  Logger,
  type Type,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
} from '@nestjs/common';
import { PgQueueError } from '@pg-queue/common';

/** What `createParamDecorator` records for one parameter, and the parameter's type. */
export interface Parameter extends Pick<ArgumentMetadata, 'metatype'> {
  index: number;
  data: unknown;
  pipes: object[];
  factory: (data: unknown, context: ExecutionContext) => unknown;
  /** Nest 12 passes it on to pipes. */
  schema?: unknown;
}

/** What Nest's decorators say of one method. Each enhancer is a class or an instance. */
export interface Declared {
  /** The function on which guards and interceptors find the app's own metadata. */
  handler: object;
  guards: object[];
  interceptors: object[];
  pipes: object[];
  /** In the order in which they are tried. */
  filters: object[];
  parameters: Parameter[];
  /** The errors that a filter catches. None means all. */
  caughtBy: (filter: object) => Type[];
}

/** A method of a provider. */
interface Member {
  /** The provider's class. */
  type: object;
  prototype: object;
  /** The prototype on which it was decorated: the provider's own, a parent's or a mixin's. */
  source: object;
  name: string;
  /** The functions that it was there. Nest's decorators mark whichever they are given. */
  versions: readonly unknown[];
  isController: boolean;
}

/** Reads what Nest's decorators have recorded. It learns their keys by using each on a sample. */
export class NestDecorators {
  private readonly guards = keyOf('UseGuards', (mark, on) => UseGuards(mark)(on));
  private readonly interceptors = keyOf('UseInterceptors', (mark, on) => UseInterceptors(mark)(on));
  private readonly pipes = keyOf('UsePipes', (mark, on) => UsePipes(mark)(on));
  private readonly filters = keyOf('UseFilters', (mark, on) => UseFilters(mark)(on));
  private readonly catches = keyOf('Catch', (mark, on) => Catch(mark)(on));
  private readonly parameters = keyOf(
    'JobPayload, @CurrentJob and the like',
    (mark, on) => createParamDecorator(mark as never)()(on.prototype as object, 'method', 0),
    'method',
  );

  on({ type, prototype, source, name, versions, isController }: Member): Declared {
    const functions = [Reflect.get(prototype, name), ...versions].filter(
      (one): one is object => typeof one === 'function',
    );
    const holders = isController || isGatewayOrResolver(type) ? functions : [type, ...functions];
    // A wrapper may have copied the metadata of the function in it.
    const read = (key: unknown, from = holders): object[] => [
      ...new Set(from.flatMap((holder) => listAt<object>(key, holder))),
    ];
    const kinds = [this.guards, this.interceptors, this.pipes, this.filters];
    const enhanced = functions.find((one) => kinds.some((key) => read(key, [one]).length > 0));
    // An overriding method may have parameters of its own.
    const own = this.parametersOf(prototype, name);
    return {
      handler: enhanced ?? functions[0]!,
      guards: read(this.guards),
      interceptors: read(this.interceptors),
      pipes: read(this.pipes),
      filters: read(this.filters).toReversed(),
      parameters: own.length > 0 ? own : this.parametersOf(source, name),
      caughtBy: (filter) => listAt<Type>(this.catches, filter.constructor),
    };
  }

  private parametersOf(prototype: object, name: string): Parameter[] {
    const types = listAt<Type>('design:paramtypes', prototype, name);
    return listAt<Parameter>(this.parameters, prototype.constructor, name).map((parameter) => {
      if (typeof parameter.factory === 'function')
        return { ...parameter, metatype: types[parameter.index] };
      throw new PgQueueError(
        'INVALID_OPTION',
        `Parameter ${parameter.index + 1} of ${prototype.constructor.name}.${name} has a decorator for ` +
          'requests, such as @Body() or @Payload(). Use @JobPayload() or @CurrentJob().',
      );
    });
  }
}

/** Like a controller's, the enhancers on a gateway or a resolver are written for its own requests. */
function isGatewayOrResolver(type: object): boolean {
  return Reflect.getMetadataKeys(type).some((key) => /^(websockets|graphql):/.test(String(key)));
}

function listAt<Item>(key: unknown, holder: object, member?: string): Item[] {
  return Object.values((Reflect.getMetadata(key, holder, member!) ?? []) as Item[]);
}

/** The key under which a decorator of Nest's puts `mark` on a class, or on that `member` of it. */
function keyOf(
  decorator: string,
  decorate: (mark: Type, on: Type) => unknown,
  member?: string,
): unknown {
  const [mark, sample] = [class Mark {}, class Sample {}];
  decorate(mark, sample);
  const key: unknown = Reflect.getMetadataKeys(sample, member!).find((one) =>
    listAt<{ factory?: unknown }>(one, sample, member).some(
      (item) => item === mark || item?.factory === mark,
    ),
  );
  if (key !== undefined) return key;
  const problem = `This version of Nest hides @${decorator} from nestjs-pg-queue, so handlers would run without. Upgrade nestjs-pg-queue.`;
  // To go on would run jobs that a guard must refuse.
  if (decorator === 'UseGuards') throw new PgQueueError('INVALID_STATE', problem);
  new Logger('PgQueue').error(problem);
  return undefined;
}
