import { encodeJson } from '@pg-queue/common';

/** A value as it would come back from the database. It throws for one that could not be stored. */
export function throughJson(value: unknown, subject: string, maxBytes = Infinity): unknown {
  return value === undefined ? undefined : JSON.parse(encodeJson(value, { subject, maxBytes }));
}
