import type { Attempt } from '../../run/ownership/attempt.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { SharedStatement } from '../../store/calls/shared-statement.js';
import { type LoadedSteps, loadSteps, loadStepsOf, type StoredStep } from './calls.js';

/** Reads stored steps for all of a process's jobs. */
export class StepLoader {
  private readonly shared = new SharedStatement<string, LoadedSteps>({
    together: (ids) => this.database.call(loadStepsOf, { ids }),
    alone: (id) => this.database.call(loadSteps, { id, name: null }),
    isRepeatable: true,
  });

  constructor(private readonly database: QueueDatabase) {}

  async all({ shownId, claimedSteps }: Attempt): Promise<LoadedSteps> {
    if (!claimedSteps) return this.shared.add(shownId);
    const { values } = this.database;
    return (values.hasCodec ? values.decodeWithin(claimedSteps) : claimedSteps) as LoadedSteps;
  }

  async one(id: string, name: string): Promise<StoredStep | undefined> {
    return (await this.database.call(loadSteps, { id, name })).steps[0]?.[1];
  }
}

/** The steps of a job's earlier runs. They are read together, as every retry and wait replays them. */
export class StoredSteps {
  private earlier?: Promise<{ steps: Map<string, StoredStep>; isAll: boolean }>;
  private readonly uncertain = new Set<string>();

  constructor(
    private readonly attempt: Attempt,
    private readonly loader: StepLoader,
  ) {}

  /** What is stored under a name. It is given once, so that its memory is freed. */
  async take(name: string): Promise<StoredStep | undefined> {
    if (!this.uncertain.has(name)) {
      if (!this.attempt.hasSteps) return undefined;
      this.earlier ??= this.loader.all(this.attempt).then(
        ({ steps, isAll }) => ({ steps: new Map(steps), isAll }),
        // Each step is then asked for by name.
        () => ({ steps: new Map(), isAll: false }),
      );
      const { steps, isAll } = await this.earlier;
      const step = steps.get(name);
      steps.delete(name);
      // Only the database's clock can say what is left of a sleep by now.
      if (step ? (step.sleepMs ?? 0) <= 0 : isAll) return step;
    }
    return this.loader.one(this.attempt.shownId, name);
  }

  /**
   * Makes the next `take` ask the database: for a step that this attempt has already taken, or a failed
   * one, whose save may still have committed.
   */
  markUncertain(name: string): void {
    this.uncertain.add(name);
  }
}
