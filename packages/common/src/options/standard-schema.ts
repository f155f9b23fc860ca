import type { StandardSchemaV1 } from '@standard-schema/spec';
import { PgQueueError } from '../error.js';
import { invalidOption, type Rule } from './parse-options.js';

export type { StandardSchemaV1 };

const SHOWN_ISSUES = 5;

export const standardSchema: Rule<StandardSchemaV1> = (value, name) => {
  const validate = (value as Partial<StandardSchemaV1> | null)?.['~standard']?.validate;
  if (typeof validate !== 'function') {
    throw invalidOption(name, 'a Standard Schema (Zod, Valibot, ArkType, …)', value);
  }
  return value as StandardSchemaV1;
};

/** The schema's output. It is a promise only for an async schema, which keeps hot paths cheap. */
export function applySchema(schema: StandardSchemaV1, value: unknown, subject: string): unknown {
  const result = schema['~standard'].validate(value);
  return 'then' in result ? result.then((late) => unwrap(late, subject)) : unwrap(result, subject);
}

function unwrap(result: StandardSchemaV1.Result<unknown>, subject: string): unknown {
  if (!result.issues) return result.value;
  const issues = result.issues.slice(0, SHOWN_ISSUES).map(({ path = [], message }) => {
    const keys = path.map((part) => String(typeof part === 'object' ? part.key : part));
    return keys.length > 0 ? `${keys.join('.')}: ${message}` : message;
  });
  throw new PgQueueError(
    'INVALID_PAYLOAD',
    `${subject} does not match its schema (${issues.join('; ')}).`,
  );
}
