import { parseJson } from '@pg-queue/common';
import type { MemoryJob } from '../../store/memory/memory-job.js';
import type { MemoryPart } from '../../store/memory/memory-store.js';
import { saveLogLines } from './calls.js';

export const logInMemory: MemoryPart = (store) => {
  const logs = new WeakMap<MemoryJob, { attempt: number; at: number; message: unknown }[]>();

  store.answer(saveLogLines, ({ lines, most }) => {
    for (const { id, attempt, ageMs, message } of lines) {
      const job = store.jobs.get(id);
      if (!job) continue;
      const line = { attempt, at: Date.now() - ageMs, message: parseJson(message) };
      logs.set(job, [...(logs.get(job) ?? []), line].slice(-(most ?? 0)));
    }
    return [];
  });

  store.onDescribe((job) => ({ log: (logs.get(job) ?? []).map((line) => ({ ...line })) }));
};
