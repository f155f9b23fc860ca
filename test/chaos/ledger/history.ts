import type * as E from './entries.js';
import type { Evidence, FinalJob } from './evidence.js';

export interface Call extends E.Stamped<E.CallEntry> {
  reply?: E.ReplyEntry;
  /** Missing if the producer died first. */
  verdict?: E.Stamped<E.VerdictEntry>;
  /** The verdict, or for a transaction what became of its order row. Unknown if it may be lost. */
  outcome: E.VerdictEntry['outcome'];
  /** When it was known to have committed, or else `Infinity`. */
  doneAt: number;
}

export interface Run extends E.Stamped<E.StartEntry> {
  end?: E.Stamped<E.EndEntry>;
}

export interface Job extends FinalJob {
  /** A workflow that waits, whose attempts count afresh each time that a wait ends. */
  waits: boolean;
  /** In the order of their attempts. */
  runs: Run[];
  /** The run whose result the queue stored. */
  accepted?: Run;
  /** The call whose payload it has. */
  call?: Call;
}

export type Fault = E.Stamped<E.FaultEntry>;

/** A fault's effects outlast it by about this long: a thawed process has yet to learn of its loss. */
const AFTERMATH_MS = 1000;

const QUEUES_THAT_WAIT = ['steps', 'parent', 'saga', 'checkout'];

/** The evidence, joined up so that checks can ask questions of it. */
export class History {
  readonly calls = new Map<string, Call>();
  readonly runs = new Map<string, Run>();
  readonly jobs = new Map<string, Job>();
  readonly faults: Fault[] = [];
  private readonly allNotes: E.Stamped<E.NoteEntry>[] = [];

  constructor(readonly evidence: Evidence) {
    for (const entry of evidence.entries) this.add(entry);
    const orders = new Set(evidence.orders);
    const losses = this.faults.filter((fault) => fault.losesCommits);
    for (const call of this.calls.values()) {
      if (call.verdict) call.outcome = call.verdict.outcome;
      const endedAt = call.outcome === 'committed' ? call.verdict!.at : Infinity;
      const mayBeLost = losses.some(({ from, at }) => call.at <= at && endedAt >= from);
      if (mayBeLost && call.outcome !== 'absent') call.outcome = 'unknown';
      else if (call.outcome === 'committed') call.doneAt = call.verdict!.at;
      else if (call.inTransaction) call.outcome = orders.has(call.call) ? 'committed' : 'absent';
    }
    for (const job of evidence.jobs) {
      const call = this.calls.get(job.payload.call!);
      const waits = QUEUES_THAT_WAIT.includes(job.queue);
      this.jobs.set(job.id, {
        ...job,
        call,
        waits,
        runs: [],
        accepted: this.runs.get(job.result!),
      });
    }
    for (const run of this.runs.values()) this.jobs.get(run.id)?.runs.push(run);
    for (const { runs, waits } of this.jobs.values())
      runs.sort((a, b) => (waits ? 0 : a.attempt - b.attempt) || a.at - b.at);
  }

  jobsOf(queue: string): Job[] {
    return [...this.jobs.values()].filter((job) => job.queue === queue);
  }

  /** In the order of starting. */
  runsOf(queue: string): Run[] {
    return [...this.runs.values()].filter((run) => run.queue === queue).sort((a, b) => a.at - b.at);
  }

  /** Calls that are known to have committed, and what they returned. */
  answeredCalls(queue: string): (Call & { reply: E.ReplyEntry })[] {
    return [...this.calls.values()].filter(
      (call): call is Call & { reply: E.ReplyEntry } =>
        call.queue === queue && call.outcome === 'committed' && call.reply !== undefined,
    );
  }

  /** By subject. */
  notes(topic: string): Map<string, E.Stamped<E.NoteEntry>> {
    return new Map(this.allNotes.filter((n) => n.topic === topic).map((n) => [n.subject, n]));
  }

  /** The faults that hit a process between two times. */
  faultsOn(process: string, from: number, to: number): Fault[] {
    return this.faults.filter(
      ({ victim, ...fault }) =>
        (victim === process || victim === 'all') &&
        fault.from <= to &&
        fault.at + AFTERMATH_MS >= from,
    );
  }

  /** Until when a run surely owned its job. It is before the start if the run may never have. */
  ownedUntil(run: Run): number {
    const end = run.end?.at ?? Infinity;
    if (this.jobs.get(run.id)?.accepted === run && run.end) return end;
    const losses = this.faultsOn(run.process, run.at, end).filter((fault) => fault.dispossesses);
    return Math.min(end, ...losses.map((fault) => fault.from));
  }

  private add(entry: E.Stamped): void {
    if (entry.type === 'start') this.runs.set(entry.run, { ...entry });
    else if (entry.type === 'end') this.runs.get(entry.run)!.end = entry;
    else if (entry.type === 'reply') this.calls.get(entry.call)!.reply = entry;
    else if (entry.type === 'verdict') this.calls.get(entry.call)!.verdict = entry;
    else if (entry.type === 'note') this.allNotes.push(entry);
    else if (entry.type === 'fault') this.faults.push(entry);
    else if (entry.type === 'call') {
      this.calls.set(entry.call, { ...entry, outcome: 'unknown', doneAt: Infinity });
    }
  }
}

export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => unknown): T[][] {
  const groups = new Map<unknown, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key)!.push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

/** Each item with the one `distance` places after it. */
export function pairs<T>(items: readonly T[], distance = 1): [T, T][] {
  return items.slice(distance).map((later, index) => [items[index]!, later]);
}
