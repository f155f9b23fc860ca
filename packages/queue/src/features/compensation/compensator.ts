import { AsyncLocalStorage } from 'node:async_hooks';
import {
  clearTimeout,
  type Executor,
  hasCode,
  parseJson,
  PgQueueError,
  setTimeout,
  settlesWithin,
} from '@pg-queue/common';
import type { JobContext } from '../../run/worker/running-job.js';
import { compensateHere } from '../../run/worker/until-waiting.js';
import type { StepKind } from '../steps/calls.js';
import type { ParsedStepOptions } from '../steps/step-options.js';
import type { Replay } from '../steps/steps.js';
import { writeAsOwner } from '../steps/write-as-owner.js';
import { markCompensated, pendingCompensations } from './calls.js';

/** How long a replay that has got stuck may take to go on, through code outside of steps. */
const STUCK_MS = 5000;

/** Set inside a step's `compensate`. */
const compensating = new AsyncLocalStorage<Compensator>();

/**
 * One attempt at a failed job's compensations. They are closures, so it first replays the handler over
 * the stored steps until it has seen them all. Then it runs them, last first.
 */
export class Compensator implements Replay {
  private readonly missing = new Set<string>();
  private readonly found = new Map<string, { json: string | null; options: ParsedStepOptions }>();
  private endReplay?: () => void;
  private stuckTimer?: NodeJS.Timeout;
  private replayError: unknown;
  /** Settles when the handler has, with its interceptors. */
  private handled?: Promise<unknown>;
  /**
   * Enters the async context that interceptors gave the handler. A step's own would not do: it may hold a
   * transaction of the handler's, which a replay never commits.
   */
  private inContext?: ReturnType<typeof AsyncLocalStorage.snapshot>;

  constructor(private readonly context: JobContext) {}

  async run(handle: () => unknown): Promise<void> {
    const running = this.replayAndCompensate(handle);
    const ended = running.catch(() => undefined);
    compensateHere.set(this.context.job, () => {
      this.inContext = AsyncLocalStorage.snapshot();
      return ended;
    });
    await ended;
    // Interceptors now release what they hold. One that goes on to a step would never end.
    if (this.inContext && this.handled) await settlesWithin(this.handled, STUCK_MS);
    return running;
  }

  private async replayAndCompensate(handle: () => unknown): Promise<void> {
    const { attempt, services } = this.context;
    const names = await services.database.call(pendingCompensations, { id: attempt.shownId });
    if (names.length === 0) return;
    for (const name of names) this.missing.add(name);
    await this.replay(handle);

    const failures: unknown[] = [];
    for (const name of names) {
      attempt.assertActive();
      try {
        const undo = (): Promise<void> => compensating.run(this, () => this.compensate(name));
        await (this.inContext?.(undo) ?? undo());
      } catch (error) {
        // The earlier steps wait for this one while it can be tried again, but are not given up with it.
        if (!attempt.isLast && !hasCode(error, 'PERMANENT_FAILURE')) throw error;
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
  }

  onCall(kind: StepKind): void {
    if (compensating.getStore() !== this) return;
    throw new PgQueueError('INVALID_STATE', `job.${kind} cannot be called inside compensate.`);
  }

  onStep(name: string, json: string | null, options: ParsedStepOptions): boolean {
    if (this.missing.delete(name)) this.found.set(name, { json, options });
    if (this.missing.size === 0) this.endReplay?.();
    return this.endReplay !== undefined;
  }

  onQuiet(): void {
    clearTimeout(this.stuckTimer);
    if (this.endReplay) this.stuckTimer = setTimeout(this.endReplay, STUCK_MS);
  }

  private replay(handle: () => unknown): Promise<void> {
    return new Promise((resolve) => {
      this.endReplay = () => {
        this.endReplay = undefined;
        clearTimeout(this.stuckTimer);
        resolve();
      };
      this.handled = Promise.resolve()
        .then(handle)
        .catch((error: unknown) => (this.replayError = error))
        .then(() => this.onQuiet());
    });
  }

  private async compensate(name: string): Promise<void> {
    const { attempt, services } = this.context;
    const { json = null, options } = this.found.get(name) ?? {};
    const compensate = options?.compensate;
    if (!compensate) {
      const why = options
        ? 'has no compensate in this code'
        : 'was not reached when the handler was replayed';
      throw new PgQueueError(
        'INVALID_STATE',
        `Cannot compensate job ${attempt.shownId}: its step "${name}" ${why}.`,
        {
          cause: this.replayError,
        },
      );
    }
    const work = async (manager?: unknown, sql?: Executor): Promise<void> => {
      const result = json === null ? undefined : parseJson(json);
      await (sql ? compensate(result, manager) : compensate(result));
      await writeAsOwner({ attempt, database: services.database, via: sql }, markCompensated, {
        name,
      });
    };
    if (!options.transaction) return work();
    return services.transactions.run([attempt], { check: () => attempt.assertActive(), work });
  }
}
