import type { Attempt } from '../../run/ownership/attempt.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { loadSteps, type StoredStep } from './calls.js';

interface Loaded {
  steps: Map<string, StoredStep>;
  isAll: boolean;
}

/** The steps of a job's earlier runs. They are read together, as every retry and sleep replays them. */
export class StoredSteps {
  private earlier?: Promise<Loaded>;
  private readonly uncertain = new Set<string>();

  constructor(
    private readonly attempt: Attempt,
    private readonly database: QueueDatabase,
  ) {}

  /** What is stored under a name. It is given once, so that its memory is freed. */
  async take(name: string): Promise<StoredStep | undefined> {
    if (!this.uncertain.has(name)) {
      if (!this.attempt.hasSteps) return undefined;
      // If this read fails, each step is asked for by name.
      this.earlier ??= this.load(null).catch(() => ({ steps: new Map(), isAll: false }));
      const { steps, isAll } = await this.earlier;
      const step = steps.get(name);
      steps.delete(name);
      // Only the database's clock can say what is left of a sleep by now.
      if (step ? (step.sleepMs ?? 0) <= 0 : isAll) return step;
    }
    return (await this.load(name)).steps.get(name);
  }

  /**
   * Makes the next `take` of a failed step ask the database, since its save may still have
   * committed.
   */
  markUncertain(name: string): void {
    this.uncertain.add(name);
  }

  private async load(name: string | null): Promise<Loaded> {
    const { steps, isAll } = await this.database.call(loadSteps, { id: this.attempt.id, name });
    return { steps: new Map(steps), isAll };
  }
}
