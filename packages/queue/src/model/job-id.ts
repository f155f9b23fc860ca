import { invalidOption } from '@pg-queue/common';

/** Whether `id` could name a job. Other text names none; anything but text is a mistake. */
export function isJobId(id: unknown): boolean {
  if (typeof id !== 'string') throw invalidOption('A job id', 'a string', id);
  return /^[1-9]\d{0,18}$/.test(id) && BigInt(id) < 2n ** 63n;
}
