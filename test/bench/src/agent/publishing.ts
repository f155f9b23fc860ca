import { inLoops, now } from '../measure.js';
import { libraryOf } from '../sides/catalog.js';
import type { Setup } from '../sides/side.js';
import type { TopicSide } from '../sides/topics.js';

/** The operations of a process that publishes to a topic, or subscribes to it. */
export function publishing(setup: Setup) {
  let allRan: Promise<void>;

  async function open(): Promise<TopicSide> {
    const isOurs = libraryOf(setup.side) === 'ours';
    const library = isOurs
      ? import('../sides/ours-topics.js')
      : import('../sides/pg-boss-topics.js');
    return (await library).openTopic(setup);
  }

  return {
    async subscribeToTopic(jobs: number): Promise<void> {
      let finish!: () => void;
      allRan = new Promise((resolve) => (finish = resolve));
      await (await open()).subscribe(() => void (--jobs === 0 && finish()));
    },

    awaitSubscribers: (): Promise<void> => allRan,

    /** Gives the time at which it began. */
    async publishEvents(callers: number, count: number): Promise<number> {
      const publish = await (await open()).publisher();
      const startedAt = now();
      await inLoops(callers, count, (n) => publish({ n }));
      return startedAt;
    },
  };
}
