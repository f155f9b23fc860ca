/** Raise with each release that changes any SQL. Code never replaces a higher revision's SQL. */
export const REVISION = 3;

/** The oldest revision of the code that may run on this revision's tables and functions. */
export const OLDEST_SUPPORTED_REVISION = 1;
