import { HANDLER_DEFAULTS } from '../../model/handler-options.js';
import type { MemoryJob } from '../../store/memory/memory-job.js';
import type { MemoryStore } from '../../store/memory/memory-store.js';
import type { MemorySteps } from '../steps/in-memory.js';
import { markCompensated, pendingCompensations } from './calls.js';

export function answerCompensations(
  store: MemoryStore,
  steps: MemorySteps,
): (job: MemoryJob) => object {
  const pendingOf = (id: unknown): string[] =>
    [...steps.of(id)]
      .flatMap(([name, step]) => (step.compensation === 'pending' ? [name] : []))
      .reverse();

  store.answer(pendingCompensations, ({ id }) => pendingOf(id));

  store.answer(markCompensated, ({ id, name }) => {
    const step = steps.of(store.running(id)?.compensatesId).get(name as string);
    if (step) step.compensation = 'done';
    return step !== undefined;
  });

  const start = (job: MemoryJob): void => {
    const { id, phase, queue, payloadJson, options, createdAt, version = 1 } = job;
    if (phase === 'completed' || job.compensator || pendingOf(id).length === 0) return;
    const { group_key, priority, meta, ordering_key, tags } = options;
    const max_attempts = Math.max(HANDLER_DEFAULTS.maxAttempts, options.max_attempts ?? 0);
    const runner = store.insert(queue, payloadJson, {
      group_key,
      priority,
      meta,
      ordering_key,
      tags,
      max_attempts,
    });
    job.compensator = Object.assign(runner, {
      compensatesId: id,
      createdAt,
      version,
      hasSteps: true,
    });
    store.openFirst(runner);
  };
  // A job that follows the ended one must find its compensation.
  store.onEnd(start, { isFirst: true });

  return ({ id, compensator }) => {
    if (!compensator) return { compensation: null };
    const own = [...steps.of(id)].flatMap(([name, { compensation }]) =>
      compensation ? [{ name, state: compensation }] : [],
    );
    const last = compensator.phase === 'completed' ? undefined : compensator.errors?.at(-1);
    const state = store.hasEnded(compensator) ? compensator.phase : 'running';
    const error = last ? { ...last, attempt: undefined, at: undefined } : null;
    return { compensation: { state, jobId: compensator.id, steps: own.reverse(), error } };
  };
}
