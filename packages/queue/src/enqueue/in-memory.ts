import { parseJson } from '@pg-queue/common';
import type { StoredOptions } from '../model/enqueue-options.js';
import { realNow } from '../store/memory/clock.js';
import { type MemoryJob, scopedKey } from '../store/memory/memory-job.js';
import type { MemoryPart } from '../store/memory/memory-store.js';
import { enqueueKeyed, enqueueMany, type EnqueueReply } from './calls.js';
import type { ArgumentsTo } from '../store/calls/sql-function.js';

/** Enqueues, with their unique, debounce and throttle keys. */
export const enqueueInMemory: MemoryPart = (store) => {
  const holders = store.table<string, MemoryJob>();
  const windows = store.table<string, { job: MemoryJob; until: number }>();

  /** The job that has one of the keys already. A debounced one takes over the payload and options. */
  function holderOf(
    queue: string,
    payloadJson: string,
    options: StoredOptions,
  ): MemoryJob | undefined {
    const { throttle_key, dedupe_key } = options;
    const window = throttle_key && windows.get(scopedKey(queue, options, throttle_key));
    if (window && window.until > store.clock.now) return window.job;
    if (dedupe_key?.startsWith('u')) return uniqueHolderOf(queue, payloadJson, options);
    const holder = dedupe_key && holders.get(scopedKey(queue, options, dedupe_key));
    if (!holder || store.hasEnded(holder)) return undefined;
    // A claim takes away the key of a debounced job.
    if (holder.options.dedupe_key !== dedupe_key) return undefined;
    store.update(holder, { payloadJson, options, runAt: store.startOf(options) });
    return holder;
  }

  function liveHolderOf(queue: string, options: StoredOptions): MemoryJob | undefined {
    return store
      .withKeyOf({ queue, options })
      .findLast((job) => !store.hasEnded(job) && !job.follower);
  }

  /** With `replaces`, that job takes over the payload and options, or else makes way for a new one. */
  function uniqueHolderOf(
    queue: string,
    payloadJson: string,
    options: StoredOptions,
  ): MemoryJob | undefined {
    const holder = liveHolderOf(queue, options);
    if (!holder) {
      const last = store.withKeyOf({ queue, options }).at(-1);
      return last && (last.endedAt ?? 0) + (last.options.hold_ms ?? 0) > store.clock.now
        ? last
        : undefined;
    }
    if (!options.replaces) return holder;
    if (holder.phase === 'running') return undefined;
    if (
      holder.hasSteps ||
      (holder.phase === 'open' && holder.options.ordering_key !== options.ordering_key)
    ) {
      store.end(holder, 'cancelled');
      return undefined;
    }
    const fresh = { attempt: 0, progressJson: undefined, createdAt: realNow() };
    if (holder.startedAt !== undefined) holder.payloadReplacedAt = store.clock.now;
    store.update(holder, { ...fresh, payloadJson, options, runAt: store.startOf(options) });
    return holder;
  }

  function insert(queue: string, payloadJson: string, options: StoredOptions): MemoryJob {
    const { throttle_key, throttle_ms = 0, dedupe_key } = options;
    const job = store.insert(queue, payloadJson, options);
    if (dedupe_key) holders.set(scopedKey(queue, options, dedupe_key), job);
    if (throttle_key) {
      const until = store.clock.now + throttle_ms;
      windows.set(scopedKey(queue, options, throttle_key), { job, until });
    }
    openOrFollow(job);
    return job;
  }

  /** An earlier job with the same unique key that still runs, or the job that compensates one. */
  function predecessorOf(job: MemoryJob): MemoryJob | undefined {
    return store
      .withKeyOf(job)
      .map((one) => one.compensator ?? one)
      .find(
        (one) =>
          one !== job && (one.compensatesId ? !store.hasEnded(one) : one.phase === 'running'),
      );
  }

  function openOrFollow(job: MemoryJob): void {
    const predecessor = predecessorOf(job);
    if (predecessor) predecessor.follower = job;
    else store.open(job);
  }

  function enqueue(args: ArgumentsTo<typeof enqueueMany>): string {
    const duplicates: number[] = [];
    const ids = (parseJson(args.payloads as string) as unknown[]).map((payload, index) => {
      const options = { ...args.options?.[index] };
      const given = [
        options.queue ?? (args.queue as string),
        JSON.stringify(payload),
        options,
      ] as const;
      const earlier = liveHolderOf(given[0], options);
      const holder = holderOf(...given);
      const job = holder ?? insert(...given);
      if (holder) duplicates.push(index + 1);
      else if (earlier) store.tell('replace', earlier, job);
      return job.id;
    });
    return JSON.stringify({ ids, duplicates, from: realNow() * 1000 } satisfies EnqueueReply);
  }

  store.onEnd(({ follower }) => {
    if (follower?.phase === 'held') openOrFollow(follower);
  });
  store.onDescribe((job) => {
    const predecessor = predecessorOf(job);
    return predecessor?.follower === job
      ? { blockedBy: [store.blocker('unique', predecessor)] }
      : {};
  });
  store.answer(enqueueMany, enqueue);
  store.answer(enqueueKeyed, enqueue);
};
