import { type OutputUnit, type Schema, Validator } from '@cfworker/json-schema';
import { PgQueueError } from '@pg-queue/common';

const NO_FORM = 'It has none of the forms that the schema allows.';
/** In place of the validator's words, where those say nothing to a sender. */
const REASONS: Record<string, string> = {
  anyOf: NO_FORM,
  oneOf: NO_FORM,
  false: 'The schema allows no such member.',
};

/** Refuses a message's payload that does not fit the JSON Schema which its job has stored, if any. */
export function checkMessage(schema: object | null, payload: unknown): void {
  const errors = schema ? errorsOf(schema, payload) : [];
  // The first errors only say which member holds the last. But in a union the last is about its last
  // form, which the sender may not have meant at all.
  const misfit = errors.find(({ keyword }) => /^(any|one)Of$/.test(keyword)) ?? errors.at(-1);
  if (!misfit) return;
  const place = misfit.instanceLocation === '#' ? '' : ` at ${misfit.instanceLocation.slice(1)}`;
  const message = `Nothing was sent: the payload does not fit its schema${place}. ${REASONS[misfit.keyword] ?? misfit.error}`;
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
