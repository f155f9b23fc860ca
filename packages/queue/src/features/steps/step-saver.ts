import { Batcher, type Executor, hasCode } from '@pg-queue/common';
import type { Attempt } from '../../run/ownership/attempt.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { sqlStateOf } from '../../store/pool/database-errors.js';
import { loadSteps, type NewStep, saveStep, saveSteps } from './calls.js';
import { writeAsOwner } from './write-as-owner.js';

/** Weights are about bytes. This one makes a batch of small steps 1,000 long. */
const PLAIN_WEIGHT = 1000;
const BATCH_WEIGHT = 1_000_000;
/** A larger result gains nothing from sharing a commit, and would keep others waiting. */
const LARGEST_SHARED_RESULT = 100_000;

interface Save {
  attempt: Attempt;
  step: NewStep;
  /** Given a promise, the save ends as that does. */
  settle: (rest?: Promise<void>) => void;
}

/**
 * Stores the steps of all of a process's jobs, many in one commit. A step that its batch could not
 * store is sent alone, so that it waits or fails by itself. Each has a handler waiting for it, which
 * bounds the backlog.
 */
export class StepSaver {
  private readonly batcher = new Batcher<Save>({
    send: (batch) => this.send(batch),
    weigh: ({ step }) => PLAIN_WEIGHT + (step.result?.length ?? 0),
    maxWeight: BATCH_WEIGHT,
  });

  constructor(private readonly database: QueueDatabase) {}

  /** Resolves once the step has committed, or with a transaction once it is written there. */
  save(attempt: Attempt, step: NewStep, transaction?: Executor): Promise<void> {
    if (transaction || (step.result?.length ?? 0) > LARGEST_SHARED_RESULT) {
      return this.write(attempt, step, transaction);
    }
    return new Promise((settle) => this.batcher.add({ attempt, step, settle }));
  }

  private async send(batch: Save[]): Promise<void> {
    // The loss of a lease aborts its attempts, so the active ones share one term.
    const saves: Save[] = [];
    for (const save of batch) {
      if (save.attempt.isActive) saves.push(save);
      else this.sendAlone(save);
    }
    const process = saves[0]?.attempt.claim.term.processId;
    if (process === undefined) return;
    const steps = saves.map(({ attempt, step: { name, result, sleepMs, compensates } }) => {
      return { id: attempt.id, ticket: attempt.claim.ticket, name, result, sleepMs, compensates };
    });
    try {
      const skipped = new Set(await this.database.call(saveSteps, { process, steps }));
      saves.forEach((save, index) =>
        skipped.has(index + 1) ? this.sendAlone(save) : save.settle(),
      );
    } catch (error) {
      for (const save of saves) {
        if (sqlStateOf(error)) this.sendAlone(save);
        else save.settle(this.recover(save, error));
      }
    }
  }

  private sendAlone({ attempt, step, settle }: Save): void {
    settle(this.write(attempt, step));
  }

  private async write(attempt: Attempt, step: NewStep, via?: Executor): Promise<void> {
    // Work that no rollback undoes is stored even after an abort, so that it is compensated.
    if (via || !step.compensates) attempt.assertActive();
    await writeAsOwner({ attempt, database: this.database, via }, saveStep, step);
  }

  /** One broken connection must not cost each job of its batch an attempt. */
  private async recover({ attempt, step }: Save, error: unknown): Promise<void> {
    if (!hasCode(error, 'OUTCOME_UNKNOWN')) throw error;
    const { steps } = await this.database.call(loadSteps, { id: attempt.id, name: step.name });
    const stored = steps[0]?.[1];
    if (stored?.json === step.result && stored.failures === undefined) attempt.assertActive();
    else await this.write(attempt, step);
  }
}
