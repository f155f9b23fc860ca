import type { QueueStats } from '@pg-queue/queue';
import type { Output } from './output.js';

/** Queues are not declared, so a mistyped name cannot be refused, only pointed out. */
export function warnIfUnused(stats: QueueStats, output: Output): void {
  const { queue, ready, scheduled, blocked, running, dead, served, paused } = stats;
  if (served || paused || ready + scheduled + blocked + running + dead > 0) return;
  output.note(`warning: "${queue}" has no jobs and no live handler. Is the name right?`);
}

/** For a command that is meant to start jobs. `stats` are those of the jobs' group, if they have one. */
export function warnIfStalled({ queue, paused, served }: QueueStats, output: Output): void {
  const obstacle =
    (paused && 'is paused, as a whole or for this group') || (!served && 'has no live handler');
  if (obstacle) output.note(`warning: Nothing will run: "${queue}" ${obstacle}.`);
}
