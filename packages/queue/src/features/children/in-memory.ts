import { enqueueMany, type EnqueueReply } from '../../enqueue/calls.js';
import { PermanentError } from '../../model/permanent-error.js';
import type { MemoryJob } from '../../store/memory/memory-job.js';
import type { MemoryStore } from '../../store/memory/memory-store.js';
import type { MemorySteps } from '../steps/in-memory.js';
import { type ChildOptions, enqueueChildren, readChildren, type StoredOutcome } from './calls.js';

/** As in enqueue-children.sql. */
const MOST_LEVELS = 32;

interface ChildSet {
  parent: MemoryJob;
  /** Each child, and how it first ended. */
  outcomes: Map<MemoryJob, StoredOutcome | undefined>;
  left: number;
  endedAt: number;
}

export function answerChildren(store: MemoryStore, steps: MemorySteps): (job: MemoryJob) => object {
  const byParent = store.table<MemoryJob, Map<string, ChildSet>>();
  const byChild = store.table<MemoryJob, ChildSet>();
  const levelOf = (job?: MemoryJob): number => (job ? 1 + levelOf(byChild.get(job)?.parent) : 0);

  store.answer(enqueueChildren, (args) => {
    const { parent_id, parent_step } = args.options?.[0] as ChildOptions;
    const parent = store.jobs.get(parent_id) as MemoryJob;
    if (levelOf(parent) > MOST_LEVELS) {
      throw new PermanentError(`Children may be nested at most ${MOST_LEVELS} levels deep.`);
    }
    const { tags } = parent.options;
    const options = (args.options ?? []).map((own) =>
      tags ? { ...own, tags: [...new Set([...tags, ...(own.tags ?? [])])] } : own,
    );
    const reply = JSON.parse(
      store.call(enqueueMany, { ...args, options, queue: null }),
    ) as EnqueueReply;

    const set: ChildSet = { parent, outcomes: new Map(), left: reply.ids.length, endedAt: 0 };
    for (const child of reply.ids.map((id) => store.jobs.get(String(id)) as MemoryJob)) {
      set.outcomes.set(child, undefined);
      byChild.set(child, set);
      child.parentId = parent.id;
    }
    byParent.set(
      parent,
      (byParent.get(parent) ?? new Map<string, ChildSet>()).set(parent_step, set),
    );
    parent.children ??= { total: 0, completed: 0, dead: 0, cancelled: 0 };
    parent.children.total += set.left;
    const step = steps.set(parent, parent_step, { kind: 'children', json: null });
    step.tryToEnd = () => set.left === 0 && delete step.tryToEnd;
    return reply;
  });

  store.answer(readChildren, ({ id, step }) => {
    const set = byParent.get(store.jobs.get(String(id)) as MemoryJob)?.get(step as string);
    if (set?.left !== 0) return null;
    steps
      .of(id)
      .get(step as string)
      ?.tryToEnd?.();
    return {
      endedAt: set.endedAt / 1000,
      isAll: true,
      outcomes: [...set.outcomes.values()] as StoredOutcome[],
    };
  });

  store.onEnd((job) => {
    const set = byChild.get(job);
    if (set?.parent.children && !set.outcomes.get(job)) {
      const outcome = outcomeOf(job);
      set.outcomes.set(job, outcome);
      set.left--;
      set.endedAt = store.clock.now;
      set.parent.children[outcome[1]]++;
      store.update(set.parent, {});
      steps.resume(set.parent);
    }

    const isCompensated = [...steps.of(job.id).values()].some((step) => step.compensation);
    if (job.phase === 'completed' || (job.phase === 'dead' && !isCompensated)) return;
    for (const { outcomes } of byParent.get(job)?.values() ?? []) {
      for (const child of outcomes.keys()) store.end(child, 'cancelled');
    }
  });

  return ({ children }) => ({ children: children ? { ...children } : null });
}

function outcomeOf({ id, phase, result, error }: MemoryJob): StoredOutcome {
  if (phase === 'cancelled') return [id, phase, null, null];
  if (phase === 'dead') return [id, phase, null, error ?? null];
  return typeof result === 'string'
    ? [id, 'completed', result, null]
    : [id, 'completed', null, result?.error ?? null];
}
