import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../measure.js';
import { loadQueueSide } from '../sides/load.js';
import type { Handler, QueueSide, Setup, WorkOptions } from '../sides/side.js';

export interface Work extends WorkOptions {
  /** How long a handler takes; without it, it returns at once. */
  handlerMs?: number;
}

export interface Progress {
  calls: number;
  /** When the first handler started, or `Infinity`. */
  firstAt: number;
}

/** The operations of a process that runs handlers. `load` comes first. */
export function working(setup: Setup) {
  let side: QueueSide;
  const progress: Progress = { calls: 0, firstAt: Infinity };
  let awaited = { calls: Infinity, reached: (): void => undefined };
  const [sentAts, waits]: [number[], number[]] = [[], []];

  const handlerFor =
    ({ handlerMs, failing }: Work): Handler =>
    ({ n, sentAt, background }) => {
      if (sentAt !== undefined) {
        waits.push(now() - sentAt);
        sentAts.push(sentAt);
      }
      if (!background) {
        if (progress.calls++ === 0) progress.firstAt = now();
        if (progress.calls === awaited.calls) awaited.reached();
      }
      if (failing && n % 10 === 0) throw new Error('One job in ten fails.');
      // Its result is when it ended, for the callers that wait on results.
      return handlerMs ? sleep(handlerMs).then(now) : undefined;
    };

  return {
    async load(): Promise<void> {
      side = await loadQueueSide(setup);
    },

    async work(work: Work): Promise<void> {
      const options = { ...work };
      delete options.handlerMs;
      await side.work(options, handlerFor(work));
    },

    /** Answers once the handler has been called `calls` times, or after `ms`. */
    async progress(calls: number, ms: number): Promise<Progress> {
      if (progress.calls < calls) {
        await new Promise<void>((reached) => {
          awaited = { calls, reached };
          setTimeout(reached, ms);
        });
      }
      return progress;
    },

    /** From enqueue to handler, for the timed jobs sent since `since`. */
    waits: (since: number): number[] => waits.filter((_, index) => sentAts[index]! >= since),

    cpuMs(): number {
      const { user, system } = process.cpuUsage();
      return (user + system) / 1000;
    },

    memory: (): { rssMb: number; peakMb: number } => ({
      rssMb: process.memoryUsage.rss() / 1e6,
      peakMb: (process.resourceUsage().maxRSS * 1024) / 1e6,
    }),
  };
}
