import type { StoredResult } from '../../model/stored-result.js';
import type { MemoryPart } from '../../store/memory/memory-store.js';
import { statementError } from '../../store/pool/database-errors.js';
import { completeBatch, completeOwned, NOT_OWNED, saveProgress } from './calls.js';

/** What a running job writes by itself. */
export const workerInMemory: MemoryPart = (store) => {
  // It is the last statement of its transaction, and no commit fails here, so the jobs end at once.
  const complete = (given: [id: string, result: StoredResult, progress: string | null][]): void => {
    const marked = given.map(([id, result, progress]) => {
      const job = store.running(id);
      if (!job) throw statementError({ severity: 'ERROR', code: NOT_OWNED });
      return { job, result, progressJson: progress ?? job.progressJson };
    });
    for (const { job, ...changes } of marked) store.end(job, 'completed', changes);
  };

  store.answer(completeOwned, ({ id, result, progress }) => {
    complete([[String(id), result, progress]]);
    return true;
  });

  store.answer(completeBatch, ({ ids, results, progress }) =>
    complete((ids ?? []).map((id) => [String(id), results?.[id] ?? null, progress?.[id] ?? null])),
  );

  store.answer(saveProgress, ({ updates }) => {
    for (const [id, [, progressJson]] of Object.entries(updates)) {
      const job = store.running(id);
      if (job) store.update(job, { progressJson });
    }
    return [];
  });
};
