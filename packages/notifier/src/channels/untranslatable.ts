const UNTRANSLATABLE_CHARACTER = '22P05';

/**
 * Whether a database that is not UTF-8 refused a statement for a character it lacks. It does so
 * before it runs any of the statement, so a batch can safely be sent again item by item.
 */
export function isUntranslatable(error: unknown): boolean {
  const { code, cause } = (error ?? {}) as { code?: unknown; cause?: { code?: unknown } };
  return code === UNTRANSLATABLE_CHARACTER || cause?.code === UNTRANSLATABLE_CHARACTER;
}
