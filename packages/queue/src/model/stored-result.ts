/** JSON text, no result, or why the result could not be stored. */
export type StoredResult = string | null | { error: string };
