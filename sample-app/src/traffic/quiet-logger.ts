import { ConsoleLogger } from '@nestjs/common';

const isPretend = (message: unknown): boolean =>
  /"(resize-photo|sync-listing|pay-seller)"/.test(String(message));

/** Leaves the made-up failures to the dashboard, so that they do not bury the shop's own log. */
export class QuietLogger extends ConsoleLogger {
  override warn(message: unknown, ...rest: unknown[]): void {
    if (!isPretend(message)) super.warn(message, ...rest);
  }

  override error(message: unknown, ...rest: unknown[]): void {
    if (!isPretend(message)) super.error(message, ...rest);
  }
}
