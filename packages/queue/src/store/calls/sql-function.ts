import { SIGNATURES } from './signatures.generated.js';

type Signatures = typeof SIGNATURES;

/** The name of one of our SQL functions. */
export type FunctionName = keyof Signatures;

/** What TypeScript passes for each type of parameter. A `jsonb` one takes a value of its own type. */
interface ParameterTypes {
  text: string;
  /** JSON text, which Postgres keeps as it is. */
  json: string;
  boolean: boolean;
  integer: number;
  /** A job's id is given as its digits. */
  bigint: number | string;
  'text[]': readonly string[];
  'integer[]': readonly number[];
  'bigint[]': readonly (number | string)[];
}

/** What a call resolves to, by the function's return type. JSON is parsed, and a table is rows of text. */
interface ReplyTypes {
  void: void;
  integer: number;
  text: string | null;
  json: unknown;
  table: (string | null)[][];
}

type ParametersOf<Name extends FunctionName> = Signatures[Name]['parameters'];
type NamesOf<Given, Type> = {
  [Key in keyof Given]: Given[Key] extends Type ? Key : never;
}[keyof Given];
type JsonbOf<Name extends FunctionName> = NamesOf<ParametersOf<Name>, 'jsonb' | 'jsonb?'>;
type ReplyOf<Name extends FunctionName> = ReplyTypes[Signatures[Name]['returns'] &
  keyof ReplyTypes];

type ValueOf<Type, Key, Jsonb> = Key extends keyof Jsonb
  ? Jsonb[Key]
  : Type extends `${infer Required}?`
    ? ValueOf<Required, Key, Jsonb>
    : ParameterTypes[Type & keyof ParameterTypes] | null;

/** A parameter that has a default in SQL may be left out, if those after it are too. */
type ArgumentsOf<Given, Jsonb> = {
  [Key in Exclude<keyof Given, NamesOf<Given, `${string}?`>>]: ValueOf<Given[Key], Key, Jsonb>;
} & { [Key in NamesOf<Given, `${string}?`>]?: ValueOf<Given[Key], Key, Jsonb> };

/** How every call of one function is sent. */
export interface FunctionOptions {
  /** For background work, which a role's short `statement_timeout` must not stop. */
  outlastsRoleTimeout?: boolean;
  /** Its `jsonb` arguments hold text that may be stored with escapes where the encoding lacks a character. */
  escapesText?: boolean;
}

/** A SQL function that TypeScript calls, with its named arguments and its reply. */
export interface SqlFunction<Arguments = never, Reply = unknown> extends FunctionOptions {
  readonly name: FunctionName;
  /** Each parameter's name and type, in order. A type ends in `?` if the parameter has a default. */
  readonly parameters: readonly (readonly [name: string, type: string])[];
  readonly returns: string;
  /** It is declared `stable`, so Postgres does not let it write. */
  readonly onlyReads: boolean;
  /** Carries the types. It is never set. */
  readonly '~types'?: (args: Arguments) => Reply;
}

/**
 * Declares a function for `QueueDatabase.call`. Its parameters come from its SQL file. `typed` adds
 * what SQL cannot say: the shape of a JSON reply, and of each `jsonb` argument.
 */
export function sqlFunction<Name extends FunctionName>(
  name: Name,
  options: FunctionOptions = {},
): {
  typed<
    Reply extends ReplyOf<Name> = ReplyOf<Name>,
    Jsonb extends Record<JsonbOf<Name>, unknown> = Record<JsonbOf<Name>, never>,
  >(): SqlFunction<ArgumentsOf<ParametersOf<Name>, Jsonb>, Reply>;
} {
  const { parameters, returns, onlyReads } = SIGNATURES[name];
  const declared = {
    ...options,
    name,
    returns,
    onlyReads,
    parameters: Object.entries<string>(parameters),
  };
  return { typed: () => declared };
}

/** The arguments that a declared function takes. */
export type ArgumentsTo<Called> = Called extends SqlFunction<infer Arguments> ? Arguments : never;
