import type { MemoryPart } from '../../store/memory/memory-store.js';
import { statementError } from '../../store/pool/database-errors.js';
import { markCompleted, NOT_OWNED, saveProgress } from './calls.js';

/** What a running job writes by itself. */
export const workerInMemory: MemoryPart = (store) => {
  // It is the last statement of its transaction, and no commit fails here, so the job ends at once.
  store.answer(markCompleted, ({ marks }) => {
    const marked = Object.entries(marks).map(([id, [, result, progress]]) => {
      const job = store.running(id);
      if (!job) throw statementError({ severity: 'ERROR', code: NOT_OWNED });
      return { job, result, progressJson: progress ?? job.progressJson };
    });
    for (const { job, ...changes } of marked) store.end(job, 'completed', changes);
  });

  store.answer(saveProgress, ({ updates }) => {
    for (const [id, [, progressJson]] of Object.entries(updates)) {
      const job = store.running(id);
      if (job) store.update(job, { progressJson });
    }
    return [];
  });
};
