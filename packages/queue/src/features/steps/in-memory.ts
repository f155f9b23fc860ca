import type { MemoryJob } from '../../store/memory/memory-job.js';
import type { MemoryStore } from '../../store/memory/memory-store.js';
import {
  type LoadedSteps,
  loadSteps,
  loadStepsOf,
  saveStep,
  saveStepFailure,
  saveSteps,
  type StoredStep,
} from './calls.js';

/** A step, a wait or a failure. Its times are on the store's clock. */
export interface MemoryStep extends Omit<StoredStep, 'sleepMs' | 'endedAt'> {
  savedAt: number;
  /** When a sleep, a timeout or a backoff ends. */
  wakeAt?: number;
  /** The messages that an open receive waits for. */
  names?: string[];
  compensation?: 'pending' | 'done';
  /** Set while it is a wait that parks its job. It stores the answer if there is one, and says so. */
  tryToEnd?: () => boolean;
}

/** The steps of a store's jobs, each job's in the order in which they were stored. */
export class MemorySteps {
  private readonly byJob: Map<string, Map<string, MemoryStep>>;

  constructor(private readonly store: MemoryStore) {
    this.byJob = store.table();
  }

  of(id: unknown): Map<string, MemoryStep> {
    return this.byJob.get(String(id)) ?? new Map<string, MemoryStep>();
  }

  set(job: MemoryJob, name: string, step: Omit<MemoryStep, 'savedAt'>): MemoryStep {
    const steps = this.of(job.id);
    const saved = { ...step, savedAt: this.store.clock.now };
    steps.delete(name);
    this.byJob.set(job.id, steps.set(name, saved));
    job.hasSteps = true;
    return saved;
  }

  /** As load-steps.sql gives it. */
  stored({ kind, json, message, isOpen, failures, savedAt, wakeAt }: MemoryStep): StoredStep {
    const sleepMs = wakeAt === undefined ? null : wakeAt - this.store.clock.now;
    return { kind, json, message, isOpen, failures, sleepMs, endedAt: (wakeAt ?? savedAt) / 1000 };
  }

  /** A time as `getJob` shows it. */
  shown(time: number | undefined): number | null {
    return time === undefined ? null : this.store.clock.toApp(time).getTime();
  }

  /** Makes a parked job due if one of its waits has an answer. */
  resume(job: MemoryJob): void {
    if (!job.isParked || this.store.hasEnded(job)) return;
    const ended = [...this.of(job.id).values()].filter((step) => step.tryToEnd?.());
    if (ended.length > 0) this.unpark(job);
  }

  /** As hasten-steps.sql and renew-failed-steps.sql. */
  retry(job: MemoryJob): void {
    const steps = this.of(job.id);
    if (this.store.hasEnded(job)) {
      for (const [name, step] of [...steps].reverse()) {
        if (step.failures === undefined && !step.isOpen) break;
        steps.delete(name);
      }
      return;
    }
    const { now } = this.store.clock;
    for (const step of job.phase === 'open' ? steps.values() : []) {
      if (step.isOpen || !step.wakeAt || step.wakeAt <= now || step.wakeAt > job.runAt + 1000)
        continue;
      step.wakeAt = now;
      if (job.isParked) this.unpark(job);
    }
  }

  private unpark(job: MemoryJob): void {
    this.store.update(job, { phase: 'open', isParked: false, runAt: this.store.clock.now });
  }
}

export function answerSteps(store: MemoryStore, steps: MemorySteps): (job: MemoryJob) => object {
  const after = (ms: number | string | null): number | undefined =>
    ms === null ? undefined : store.clock.now + Number(ms);

  store.answer(saveStep, ({ id, name, result, sleepMs, compensates }) => {
    const job = store.running(id);
    if (!job) return false;
    const kind = sleepMs === null ? 'step' : 'sleep';
    steps.set(job, name as string, {
      kind,
      json: result,
      wakeAt: after(sleepMs),
      compensation: compensates ? 'pending' : undefined,
    });
    return true;
  });

  // Each step that this skips is then sent to `saveStep`.
  store.answer(saveSteps, ({ steps }) => steps.map((_, index) => index + 1));

  store.answer(saveStepFailure, ({ id, name, attempts, error, retryMs }) => {
    const job = store.running(id);
    if (job)
      steps.set(job, name as string, {
        kind: 'step',
        json: error,
        failures: attempts ?? 0,
        wakeAt: after(retryMs),
      });
    return job !== undefined;
  });

  store.answer(loadSteps, ({ id, name }): LoadedSteps => {
    const wanted = [...steps.of(id)].filter(([one]) => name === null || one === name);
    return { steps: wanted.map(([one, step]) => [one, steps.stored(step)]), isAll: true };
  });

  // The same goes for these, and `loadSteps`.
  store.answer(loadStepsOf, () => []);

  return (job) => {
    const all = [...steps.of(job.id)];
    const waitingFor = all.flatMap(([step, { kind, names = null, wakeAt, failures, tryToEnd }]) => {
      if (store.hasEnded(job) || !(tryToEnd ?? (wakeAt ?? 0) > store.clock.now)) return [];
      return {
        kind: failures ? 'retry' : names ? 'message' : kind,
        step,
        names,
        until: steps.shown(wakeAt),
      };
    });
    const stepFailures = all.flatMap(([step, { failures, savedAt, json }]) =>
      failures ? { step, attempts: failures, at: steps.shown(savedAt), error: json } : [],
    );
    return { waitingFor, stepFailures };
  };
}
