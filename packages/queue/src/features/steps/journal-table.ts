import { type Executor, PgQueueError } from '@pg-queue/common';
import { type Attempt, notOwned } from '../../run/ownership/attempt.js';
import { assertDecoded } from '../../run/worker/assert-decoded.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { SharedStatement } from '../../store/calls/shared-statement.js';
import { appendSteps, loadSteps, loadStepsOf, type Page, type SentChange } from './calls.js';
import type { Change, Entry } from './entry.js';

interface Append {
  attempt: Attempt;
  changes: Change[];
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

  /** With `via`, the changes commit with that transaction. */
  append(attempt: Attempt, changes: Change[], via?: Executor): Promise<void> {
    const append = { attempt, changes };
    return (via ? this.sendAlone(append, via) : this.appends.add(append)).then((reply) => {
      if (reply === 'cancelled') {
        const error = new PgQueueError('JOB_CANCELLED', `Job ${attempt.id} was cancelled.`);
        attempt.abort(error);
        if (via) throw error;
        return;
      }
      if (changes.some(endsWait)) attempt.number = 1;
      if (!via && attempt.shownId === attempt.id) noteStored(attempt, changes);
    });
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
    appends.forEach(({ attempt, changes }, index) => {
      if (attempt.number > 1 && changes.some(endsWait)) renewed.push(attempt.id);
      for (const change of changes as SentChange[]) {
        change.job = index + 1;
        change.waitMs = change.dueAt && Math.ceil(change.dueAt - attempt.claim.now());
        steps.push(change);
      }
    });
    const ids = appends.map(({ attempt }) => attempt.id);
    const tickets = appends.map(({ attempt }) => attempt.claim.ticket);
    const afters = appends.map(({ attempt }) => attempt.lastOutcome);
    const args = { process: term.processId, ids, tickets, steps, renewed, waits, afters };
    return this.database.call(appendSteps, args, { via });
  }
}

function noteStored(attempt: Attempt, changes: readonly Change[]): void {
  for (const { name, kind, state } of changes) {
    if (kind !== 'note' && (state === 'done' || state === 'failed')) attempt.lastOutcome = name;
    else if (name === attempt.lastOutcome) attempt.lastOutcome = '';
  }
}

/** The job's attempts count afresh from there. */
function endsWait({ kind, state, isMoved }: Change): boolean {
  return state === 'done' && !isMoved && kind !== 'step' && kind !== 'note';
}
