import { type Executor, PgQueueError } from '@pg-queue/common';
import { jobsLackingSteps, type ReliedOn } from '../../run/finish/calls.js';
import { type Attempt, notOwned } from '../../run/ownership/attempt.js';
import { assertDecoded } from '../../run/worker/assert-decoded.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { SharedStatement } from '../../store/calls/shared-statement.js';
import { appendSteps, loadSteps, loadStepsOf, type Page, type SentChange } from './calls.js';
import { type Change, type Entry, isSettled } from './entry.js';

interface Append {
  attempt: Attempt;
  changes: Change[];
  /** The outcomes that must still be there. */
  reliedOn: Attempt['reliedOn'];
}

/** A transaction that changes commit with. */
interface Via {
  sql: Executor;
  /** As it was before the transaction began, whose snapshot may lack anything newer. */
  reliedOn?: Attempt['reliedOn'];
  /** Reading steps in it would make it conflict with other jobs'. */
  readsApart?: boolean;
}

type Reply = 'stored' | 'cancelled';

/** Reads and writes the journals of all of a process's jobs, many in one statement. */
export class JournalTable {
  private readonly loads = new SharedStatement<string, Page>({
    together: (ids) => this.database.call(loadStepsOf, { ids }),
    alone: (id) => this.database.call(loadSteps, { id, after: null }),
    isRepeatable: true,
  });

  private readonly appends = new SharedStatement<Append, Reply>({
    together: (appends) => this.send(appends, false),
    alone: (append) => this.sendAlone(append),
    isRepeatable: true,
    sizeOf: ({ changes }) =>
      changes.reduce((size, { result, error }) => size + (result ?? error ?? '').length, 0),
  });

  constructor(private readonly database: QueueDatabase) {}

  /** `isFirst` says that the attempt has stored nothing yet, so what came with its claim still holds. */
  async load(attempt: Attempt, isFirst: boolean): Promise<Omit<Page, 'isAll'>> {
    if (isFirst && !attempt.hasSteps) return { entries: [], unread: null };
    const { shownId: id, claimedSteps } = attempt;
    const { values } = this.database;
    attempt.claimedSteps = undefined;
    let page = (
      claimedSteps && values.hasCodec ? values.decodeWithin(claimedSteps) : claimedSteps
    ) as Page | undefined;
    page ??= await this.loads.add(id);
    let { entries } = page;
    while (!page.isAll) {
      page = await this.database.call(loadSteps, { id, after: entries.at(-1)?.name ?? null });
      entries = entries.concat(page.entries);
    }
    for (const entry of entries as (Entry & { json?: string })[]) {
      for (const stored of [entry.json, entry.error])
        assertDecoded(attempt, stored, `The step "${entry.name}"`);
      // Under the name `result`, the codec would take the JSON for the value.
      [entry.result, entry.json] = [entry.json, undefined];
    }
    return { entries, unread: page.unread };
  }

  async append(attempt: Attempt, changes: Change[], via?: Via): Promise<void> {
    const append = { attempt, changes, reliedOn: (via ?? attempt).reliedOn };
    if (via?.readsApart && via.reliedOn) {
      const lacking = await this.database.call(jobsLackingSteps, {
        reliedOn: { [attempt.id]: via.reliedOn },
      });
      if (lacking.length > 0) throw notOwned(attempt);
      append.reliedOn = undefined;
    }
    const reply = await (via ? this.sendAlone(append, via.sql) : this.appends.add(append));
    if (reply === 'cancelled') {
      const error = new PgQueueError('JOB_CANCELLED', `Job ${attempt.id} was cancelled.`);
      attempt.abort(error);
      if (via) throw error;
      return;
    }
    if (changes.some(endsWait)) attempt.number = 1;
    const outcome = changes.findLast((change) => change.kind !== 'note' && isSettled(change));
    if (outcome && !via && !attempt.compensatesId) relyOn(attempt, outcome.name, append.reliedOn);
  }

  private async sendAlone(append: Append, via?: Executor): Promise<Reply> {
    const [reply] = await this.send([append], true, via);
    if (!reply) throw notOwned(append.attempt);
    return reply;
  }

  private send(appends: Append[], waits: boolean, via?: Executor): Promise<(Reply | null)[]> {
    const { term } = (appends[0] as Append).attempt.claim;
    // A ticket proves ownership only within its term.
    if (appends.some(({ attempt }) => attempt.claim.term !== term)) return Promise.resolve([]);
    const steps: SentChange[] = [];
    const renewed: string[] = [];
    const reliedOn: ReliedOn = {};
    appends.forEach(({ attempt, changes, reliedOn: names }, index) => {
      if (names) reliedOn[attempt.id] = names;
      if (attempt.number > 1 && changes.some(endsWait)) renewed.push(attempt.id);
      for (const change of changes as SentChange[]) {
        change.job = index + 1;
        change.waitMs = change.dueAt && Math.ceil(change.dueAt - attempt.claim.now());
        steps.push(change);
      }
    });
    const ids = appends.map(({ attempt }) => attempt.id);
    const tickets = appends.map(({ attempt }) => attempt.claim.ticket);
    const args = { process: term.processId, ids, tickets, steps, renewed, waits, reliedOn };
    return this.database.call(appendSteps, args, { via });
  }
}

/** An outcome has committed. It stands in for those that it has found there, as it would be lost with any of them. */
export function relyOn(attempt: Attempt, name: string, found: Attempt['reliedOn']): void {
  const others =
    attempt.reliedOn === found ? [] : attempt.reliedOn?.filter((one) => !found?.includes(one));
  attempt.reliedOn = [...(others ?? []), name];
}

/** The job's attempts count afresh from there. */
function endsWait({ kind, state, isMoved }: Change): boolean {
  return state === 'done' && !isMoved && kind !== 'step' && kind !== 'note';
}
