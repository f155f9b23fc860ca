import { type Executor, hasCode } from '@pg-queue/common';
import type { Attempt } from '../../run/ownership/attempt.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { SharedStatement } from '../../store/calls/shared-statement.js';
import { loadSteps, type NewStep, saveStep, saveSteps } from './calls.js';
import { writeAsOwner } from './write-as-owner.js';

interface Save {
  attempt: Attempt;
  step: NewStep;
}

/** Stores the steps of all of a process's jobs, many in one commit. */
export class StepSaver {
  private readonly shared = new SharedStatement<Save, true>({
    together: (saves) => this.writeAll(saves),
    alone: (save) => this.write(save),
    isRepeatable: false,
    recover: (save, error) => this.recover(save, error),
    sizeOf: ({ step }) => step.result?.length ?? 0,
  });

  constructor(private readonly database: QueueDatabase) {}

  /** Resolves once the step has committed, or with a transaction once it is written there. */
  save(attempt: Attempt, step: NewStep, transaction?: Executor): Promise<unknown> {
    const save = { attempt, step };
    return transaction ? this.write(save, transaction) : this.shared.add(save);
  }

  /** Says which of them it has stored. */
  private async writeAll(batch: Save[]): Promise<(true | null)[]> {
    // The loss of a lease aborts its attempts, so the active ones share one term.
    const active = batch.filter(({ attempt }) => attempt.isActive);
    const process = active[0]?.attempt.claim.term.processId;
    if (process === undefined) return [];
    const steps = active.map(({ attempt, step: { name, result, sleepMs, compensates } }) => {
      return { id: attempt.id, ticket: attempt.claim.ticket, name, result, sleepMs, compensates };
    });
    const skipped = new Set(await this.database.call(saveSteps, { process, steps }));
    const stored = new Set(active.filter((_, index) => !skipped.has(index + 1)));
    return batch.map((save) => stored.has(save) || null);
  }

  private async write({ attempt, step }: Save, via?: Executor): Promise<true> {
    // Work that no rollback undoes is stored even after an abort, so that it is compensated.
    if (via || !step.compensates) attempt.assertActive();
    await writeAsOwner({ attempt, database: this.database, via }, saveStep, step);
    return true;
  }

  /** One broken connection must not cost each job of its batch an attempt. */
  private async recover({ attempt, step }: Save, error: unknown): Promise<true> {
    // The step of an aborted attempt may not have been in the batch, and may have to be compensated.
    if (attempt.isActive && !hasCode(error, 'OUTCOME_UNKNOWN')) throw error;
    const { steps } = await this.database.call(loadSteps, { id: attempt.id, name: step.name });
    const stored = steps[0]?.[1];
    if (stored?.json !== step.result || stored.failures !== undefined)
      return this.write({ attempt, step });
    attempt.assertActive();
    return true;
  }
}
