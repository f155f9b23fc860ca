import type { MemoryPart } from '../../store/memory/memory-store.js';
import { loadSteps, saveStep, saveSteps, type StoredStep } from './calls.js';

interface Step {
  json: string | null;
  wakeAt: number | null;
}

export const stepsInMemory: MemoryPart = (store) => {
  const byJob = store.table<string, Map<string, Step>>();

  store.answer(saveStep, ({ id, name, result, sleepMs }) => {
    const job = store.running(id);
    if (!job) return false;
    const wakeAt = sleepMs === null ? null : store.clock.now + Number(sleepMs);
    const steps = byJob.get(job.id) ?? new Map<string, Step>();
    byJob.set(job.id, steps.set(name as string, { json: result, wakeAt }));
    job.hasSteps = true;
    return true;
  });

  // Each step that this skips is then sent to `saveStep`.
  store.answer(saveSteps, ({ steps }) => steps.map((_, index) => index + 1));

  store.answer(loadSteps, ({ id, name }) => {
    const all = byJob.get(String(id)) ?? new Map<string, Step>();
    const names = name === null ? [...all.keys()] : [name].filter((one) => all.has(one));
    const steps = names.map((one): [string, StoredStep] => {
      const { json, wakeAt } = all.get(one) as Step;
      return [one, { json, sleepMs: wakeAt === null ? null : wakeAt - store.clock.now }];
    });
    return { steps, isAll: true };
  });
};
