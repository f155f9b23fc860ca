/** The part of Nest's logger that the engine uses. It takes text only, so no payload slips in. */
export interface Logger {
  log(message: string): void;
  warn(message: string): void;
  error(message: string, stack?: string): void;
}
