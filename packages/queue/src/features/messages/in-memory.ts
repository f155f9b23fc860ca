import { parseJson } from '@pg-queue/common';
import { findByKey } from '../../store/job/calls.js';
import type { MemoryJob } from '../../store/memory/memory-job.js';
import type { MemoryStore } from '../../store/memory/memory-store.js';
import type { MemorySteps } from '../steps/in-memory.js';
import { MOST_UNREAD, receiveMessages, sendMessages, type SendReply } from './calls.js';

interface Inbox {
  unread: { name: string; payload: string; unique?: string; sentAt: number }[];
  keys: Set<string>;
}

export function answerMessages(store: MemoryStore, steps: MemorySteps): (job: MemoryJob) => object {
  const inboxes = store.table<string, Inbox>();

  function take(job: MemoryJob, step: string, names: string[]): boolean {
    const unread = inboxes.get(job.id)?.unread ?? [];
    const index = unread.findIndex(({ name }) => names.includes(name));
    const [message] = index < 0 ? [] : unread.splice(index, 1);
    if (message)
      steps.set(job, step, { kind: 'receive', json: message.payload, message: message.name });
    return message !== undefined;
  }

  store.on('replace', (job, successor) => {
    const unread = inboxes.get(job.id)?.unread.splice(0) ?? [];
    inboxes.set(successor.id, {
      unread,
      keys: new Set(unread.flatMap(({ unique }) => unique ?? [])),
    });
  });

  store.answer(sendMessages, ({ messages }) =>
    messages.map(({ id, queue, key, group, name, payload, unique }): SendReply => {
      const job = store.jobs.get(id ?? store.call(findByKey, { queue, key, group }) ?? '');
      if (!job || store.hasEnded(job)) return 'ignored';
      const inbox: Inbox = inboxes.get(job.id) ?? { unread: [], keys: new Set() };
      inboxes.set(job.id, inbox);
      if (unique !== undefined && inbox.keys.has(unique)) return 'ignored';
      if (inbox.unread.length >= MOST_UNREAD) return 'full';
      if (unique !== undefined) inbox.keys.add(unique);
      inbox.unread.push({ name, payload, unique, sentAt: store.clock.now });
      steps.resume(job);
      return 'sent';
    }),
  );

  store.answer(receiveMessages, ({ receives }) =>
    receives.map(({ id, step, names, timeoutMs }) => {
      const job = store.running(id);
      if (!job) return null;
      const tryToEnd = (): boolean => take(job, step, names);
      const { now } = store.clock;
      const { wakeAt = timeoutMs === undefined ? undefined : now + timeoutMs } =
        steps.of(id).get(step) ?? {};
      if (!tryToEnd()) {
        const open =
          wakeAt === undefined || wakeAt > now
            ? { isOpen: true as const, wakeAt, names, tryToEnd }
            : {};
        steps.set(job, step, { kind: 'receive', json: null, ...open });
      }
      const stored = steps.of(id).get(step);
      return stored ? steps.stored(stored) : null;
    }),
  );

  return ({ id }) => {
    const unread = inboxes.get(id)?.unread ?? [];
    const unreadMessages = unread.slice(0, 100).map(({ name, payload, sentAt }) => ({
      name,
      payload: parseJson(payload),
      sentAt: steps.shown(sentAt),
    }));
    return { unreadCount: unread.length, unreadMessages };
  };
}
