import { AsyncLocalStorage } from 'node:async_hooks';
import { hasCode, PgQueueError, settlesWithin } from '@pg-queue/common';
import { compensateHere } from '../../run/worker/until-waiting.js';
import type { Entry } from '../steps/entry.js';
import type { Owed } from '../steps/journal.js';
import { SeenPayloads } from '../steps/seen-payloads.js';
import type { Workflow } from '../steps/workflow.js';

/** How long interceptors get to release what they hold. One that goes on to a step would never end. */
const RELEASE_MS = 5000;

/** Set inside a step's `compensate`. */
const compensating = new AsyncLocalStorage<Compensator>();

/**
 * One attempt at a failed job's compensations. They are closures, so it first replays the handler until it
 * has seen them all. Then it runs them, last first.
 */
export class Compensator {
  private replayError: unknown;
  /** Settles when the handler has, with its interceptors. */
  private handled?: Promise<unknown>;
  /**
   * Enters the async context that guards and interceptors gave the handler. A step's own would not do: it
   * may hold a transaction of the handler's, which a replay never commits.
   */
  private inContext?: ReturnType<typeof AsyncLocalStorage.snapshot>;

  constructor(private readonly workflow: Workflow) {
    workflow.isInsideUndo = () => compensating.getStore() === this;
  }

  /** `handle` calls the handler with that edition of the payload. */
  async run(handle: (edition: number) => Promise<unknown>): Promise<void> {
    const running = this.workflow.journal.loaded.then(() => this.replayAndCompensate(handle));
    const ended = running.catch(() => undefined);
    compensateHere.set(this.workflow.context.job, () => {
      this.inContext = AsyncLocalStorage.snapshot();
      return ended;
    });
    await ended;
    if (this.inContext && this.handled) await settlesWithin(this.handled, RELEASE_MS);
    return running;
  }

  private async replayAndCompensate(handle: (edition: number) => Promise<unknown>): Promise<void> {
    const { journal, context } = this.workflow;
    const { attempt, job } = context;
    const { now: owed, hasMore } = journal.owed;
    if (owed.length === 0) return;
    // A replay has one payload, so steps that saw an earlier one are left to another run.
    const payloads = new SeenPayloads(journal);
    const edition = payloads.editionOf(owed[0]);
    const now = owed.filter((entry) => payloads.editionOf(entry) === edition);
    const replay = (): Promise<unknown> =>
      (this.handled = handle(edition).catch((error: unknown) => (this.replayError = error)));
    const found = await journal.find(now, replay);
    if (attempt.sleepMs !== undefined) return;
    journal.liftHold();

    const failures: unknown[] = [];
    for (const tries of found) {
      attempt.assertActive();
      try {
        const undo = (): Promise<void> => compensating.run(this, () => this.compensate(tries));
        await (this.inContext?.(undo) ?? undo());
      } catch (error) {
        // The earlier steps wait for this one while it can be tried again, but are not given up with it.
        if (!attempt.isLast && !hasCode(error, 'PERMANENT_FAILURE')) throw error;
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
    if (hasMore || now.length < owed.length) job.snooze(0);
  }

  private async compensate({ entries, request }: Owed): Promise<void> {
    const { workflow } = this;
    if (request?.undo)
      return request.undo(entries[0] as Entry, (via) => workflow.markUndone(entries, via));
    const why = request
      ? 'has no compensate in this code'
      : 'was not reached when the handler was replayed';
    const message = `Cannot compensate job ${workflow.context.job.id}: its step "${entries[0]?.name}" ${why}.`;
    throw new PgQueueError('INVALID_STATE', message, { cause: this.replayError });
  }
}
