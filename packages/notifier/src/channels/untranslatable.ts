import { hasSqlState, UNTRANSLATABLE_CHARACTER } from '@pg-queue/common';

/**
 * Whether a database that is not UTF-8 refused a statement for a character it lacks. It does so
 * before it runs any of the statement, so a batch can safely be sent again item by item.
 */
export function isUntranslatable(error: unknown): boolean {
  return hasSqlState(error, UNTRANSLATABLE_CHARACTER);
}
