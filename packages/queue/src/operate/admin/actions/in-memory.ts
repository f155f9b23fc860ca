import type { MemoryJob } from '../../../store/memory/memory-job.js';
import type { MemoryPart } from '../../../store/memory/memory-store.js';
import { changeJobs, type Changes, type Refusal, updateJob } from './calls.js';

export const actionsInMemory: MemoryPart = (store) => {
  function retry(job: MemoryJob): boolean | Refusal {
    const state = store.stateOf(job);
    if (state === 'completed') return 'completed';
    if (job.compensator) return 'compensated';
    if (state === 'cancelled' && job.inFlow) return 'flow';
    const wasParked = job.isParked;
    store.tell('retry', job);
    if (wasParked && !job.isParked) return true;
    if (state === 'scheduled') store.update(job, { runAt: store.clock.now });
    if (!store.hasEnded(job)) return state === 'scheduled';
    if (store.withKeyOf(job).some((other) => !store.hasEnded(other))) return 'unique';
    store.revive(job);
    return true;
  }

  function cancel(job: MemoryJob): boolean {
    if (job.phase === 'completed' || job.phase === 'cancelled') return false;
    if (job.phase === 'running') store.signals$.next(['cancel', job.id]);
    // Ending it anew lets its flow know.
    if (job.phase === 'dead') store.revive(job);
    store.end(job, 'cancelled');
    return true;
  }

  function erase(job: MemoryJob): true {
    cancel(job);
    store.remove(job);
    return true;
  }

  const actions = {
    retry,
    cancel,
    erase,
    delete: (job: MemoryJob) => (job.phase === 'running' ? 'running' : erase(job)),
  } as const;

  store.answer(changeJobs, ({ action, ids, states }) => {
    const changes: Changes = { changed: 0, refused: {}, busy: [] };
    const jobs = (ids ?? []).flatMap((id) => store.jobs.get(String(id)) ?? []);
    for (const job of jobs.filter((one) => states?.includes(store.stateOf(one)))) {
      const outcome = actions[action as keyof typeof actions](job);
      if (typeof outcome === 'string') changes.refused[job.id] = outcome;
      else changes.changed += Number(outcome);
    }
    return changes;
  });

  store.answer(updateJob, ({ id, payload, changes }) => {
    const job = store.jobs.get(String(id));
    if (!job) return null;
    if (job.phase === 'running' || job.phase === 'completed') return job.phase;
    const movesStart = changes.delay_ms !== undefined || changes.run_at !== undefined;
    if (movesStart && store.hasEnded(job)) return 'ended';
    store.update(job, {
      payloadJson: payload ?? job.payloadJson,
      payloadReplacedAt: payload ? store.clock.now : job.payloadReplacedAt,
      options: { ...job.options, priority: changes.priority ?? job.options.priority },
      runAt: movesStart ? store.startOf(changes) : job.runAt,
      ...(movesStart && job.isParked && { isParked: false, phase: 'open' }),
    });
    return 'updated';
  });
};
