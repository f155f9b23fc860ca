import type { MemoryPart } from '../../store/memory/memory-store.js';
import { type Seen, watchJobs } from './calls.js';

export const resultsInMemory: MemoryPart = (store) => {
  store.answer(watchJobs, ({ ids }) => {
    const jobs = (ids ?? []).flatMap((id) => store.jobs.get(String(id)) ?? []);
    const seen = jobs.map((job): Seen => {
      const { id, attempt, progressJson, result, error } = job;
      job.watched = true;
      return {
        ...{ id, attempt },
        state: store.stateOf(job),
        watched: true,
        progressJson: progressJson ?? null,
        resultJson: typeof result === 'string' ? result : null,
        resultError: typeof result === 'string' ? null : (result?.error ?? null),
        error: error ?? null,
        children: job.children ? JSON.stringify(job.children) : null,
      };
    });
    return { seen };
  });
};
