import type { MemoryPart } from '../../store/memory/memory-store.js';
import { appendMessages, readChannel, readKey, SEGMENT_SEPARATOR } from './calls.js';

interface MemorySegment {
  key: string;
  lastId: bigint;
  previousId: bigint;
  previousInChannel: bigint;
  expiresAt: number;
  payloads: string;
}

export const storedChannelsInMemory: MemoryPart = (store) => {
  const channels = store.table<string | null, MemorySegment[]>();

  store.answer(appendMessages, ({ channel, keys, counts, keepMs, payloads }) => {
    const segments = channels.get(channel) ?? [];
    channels.set(channel, segments);
    const texts = payloads!.split(SEGMENT_SEPARATOR);
    for (const [index, key] of keys!.entries()) {
      const previousInChannel = segments.at(-1)?.lastId ?? 0n;
      const stamp = Math.max(store.clock.now * 1000, Number(previousInChannel / 1000n) + 1);
      segments.push({
        key,
        lastId: BigInt(stamp) * 1000n + BigInt(counts![index]! - 1),
        previousId: segments.findLast((segment) => segment.key === key)?.lastId ?? 0n,
        previousInChannel,
        expiresAt: store.clock.now + Number(keepMs![index]),
        payloads: texts[index]!,
      });
    }
    if (keys!.length > 0) store.signals$.next(['stored', channel!]);
    return false;
  });

  store.answer(readChannel, ({ channel, after }) =>
    rowsAfter(channels.get(channel) ?? [], BigInt(after!), -Infinity),
  );

  store.answer(readKey, ({ channel, key, after }) => {
    const segments = channels.get(channel)?.filter((segment) => segment.key === key);
    return rowsAfter(segments ?? [], BigInt(after!), store.clock.now);
  });
};

function rowsAfter(segments: MemorySegment[], after: bigint, now: number): (string | null)[][] {
  const later = segments.filter(({ lastId }) => lastId > after);
  return (later.length > 0 ? later : segments.slice(-1)).map((segment) => [
    segment.key,
    ...[segment.lastId, segment.previousId, segment.previousInChannel].map(String),
    later.length > 0 && segment.expiresAt > now ? segment.payloads : null,
    'f',
  ]);
}
