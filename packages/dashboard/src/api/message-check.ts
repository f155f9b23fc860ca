import { type OutputUnit, type Schema, Validator } from '@cfworker/json-schema';
import { PgQueueError } from '@pg-queue/common';

/** Refuses a message's payload that does not fit the JSON Schema which its job has stored, if any. */
export function checkMessage(schema: object | null, payload: unknown): void {
  // The first errors only say which member holds the last.
  const misfit = schema && errorsOf(schema, payload).at(-1);
  if (!misfit) return;
  const place = misfit.instanceLocation === '#' ? '' : ` at ${misfit.instanceLocation.slice(1)}`;
  const message = `Nothing was sent: the payload does not fit its schema${place}. ${misfit.error}`;
  throw new PgQueueError('INVALID_PAYLOAD', message);
}

function errorsOf(schema: object, payload: unknown): OutputUnit[] {
  // Libraries disagree about formats such as "email", so those are left to the handler's own.
  const isFormat = (key: string, value: unknown): boolean =>
    key === 'format' && typeof value === 'string';
  const json = JSON.stringify(schema, (key, value: unknown) =>
    isFormat(key, value) ? undefined : value,
  );
  try {
    return new Validator(JSON.parse(json) as Schema, '2020-12').validate(payload).errors;
  } catch {
    // So is a schema that this validator cannot read, as for a pattern that is not Unicode's.
    return [];
  }
}
