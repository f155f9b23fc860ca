import type { MemoryPart } from '../../store/memory/memory-store.js';
import { jobsLackingSteps, recordOutcomes } from './calls.js';

/** Stores outcomes as they were judged. The jobs in `marked` ended with their `completeWith`. */
export const finishInMemory: MemoryPart = (store) => {
  // Memory loses no commit.
  store.answer(jobsLackingSteps, () => []);
  store.answer(recordOutcomes, ({ completed, marked, results, returns }) => {
    let accepted = marked?.length ?? 0;
    for (const id of completed ?? []) {
      const job = store.running(id);
      if (!job) continue;
      store.end(job, 'completed', { result: results?.[id] });
      accepted++;
    }
    for (const [id, { delayMs, error, permanent, parked }] of Object.entries(returns ?? {})) {
      const job = store.running(id);
      if (!job) continue;
      if (error) store.noteError(job, error);
      else job.attempt--;
      if (delayMs !== undefined) job.runAt = store.clock.now + delayMs;
      if (job.follower && !job.compensatesId) store.end(job, 'cancelled');
      else if (permanent) store.end(job, 'dead');
      else
        store.update(job, {
          phase: parked && delayMs === undefined ? 'held' : 'open',
          isParked: parked,
        });
      if (job.isParked) store.tell('park', job);
      accepted++;
    }
    return accepted;
  });
};
