export const NO_ACTIVE_TRANSACTION = '25P01';
export const IN_FAILED_TRANSACTION = '25P02';
export const UNTRANSLATABLE_CHARACTER = '22P05';

/** Whether Postgres gave this SQLSTATE, in an error of the driver's or in one that wraps it. */
export function hasSqlState(error: unknown, state: string): boolean {
  const { code, cause } = (error ?? {}) as { code?: unknown; cause?: { code?: unknown } };
  return code === state || cause?.code === state;
}
