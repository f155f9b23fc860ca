import type { MemoryPart } from '../../store/memory/memory-store.js';
import { completeOwned, saveProgress } from './calls.js';

/** What a running job writes by itself. */
export const workerInMemory: MemoryPart = (store) => {
  // It is the last statement of its transaction, and no commit fails here, so the job ends at once.
  store.answer(completeOwned, ({ id, result, progress }) => {
    const job = store.running(id);
    if (job) store.end(job, 'completed', { result, progressJson: progress ?? job.progressJson });
    return job !== undefined;
  });

  store.answer(saveProgress, ({ updates }) => {
    for (const [id, [, progressJson]] of Object.entries(updates)) {
      const job = store.running(id);
      if (job) store.update(job, { progressJson });
    }
    return [];
  });
};
