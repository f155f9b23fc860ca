import { withoutTopic } from '../../model/topic-key.js';
import type { MemoryPart } from '../../store/memory/memory-store.js';
import { setDeathListener } from '../admin/actions/calls.js';
import { getJob } from '../admin/search/calls.js';

export const deathsInMemory: MemoryPart = (store) => {
  const listeners = store.table<string, string>();

  store.answer(setDeathListener, ({ queue, deathsOf }) => {
    if (deathsOf === null) return listeners.delete(queue as string);
    const isNew = !listeners.has(queue as string);
    listeners.set(queue as string, deathsOf);
    return isNew;
  });

  store.onEnd(({ id, queue, phase, options: { group_key, meta, tags } }) => {
    if (phase !== 'dead' || listeners.get(queue) === '*') return;
    for (const [listener, deathsOf] of listeners) {
      if (deathsOf !== '*' && (deathsOf !== queue || listeners.has(queue))) continue;
      const payloadJson = JSON.stringify(store.call(getJob, { id }));
      store.open(
        store.insert(listener, payloadJson, { group_key, meta: meta && withoutTopic(meta), tags }),
      );
    }
  });
};
