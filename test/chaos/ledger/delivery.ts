import { groupBy, type Job, pairs, type Run } from './history.js';
import type { Invariants } from './invariant.js';

const wasLost = (error: Job['errors'][number] | undefined): boolean => error?.code === 'JOB_LOST';

/** What holds for every job, whatever its queue. */
export const DELIVERY: Invariants = {
  'no committed job is lost': (history, expect) => {
    const orders = new Set(history.evidence.orders);
    for (const call of history.calls.values()) {
      if (call.outcome !== 'committed') continue;
      if (call.inTransaction) expect(orders.has(call.call), call.call);
      for (const id of call.reply!.ids) {
        const job = history.jobs.get(id);
        expect(job && (job.state !== 'completed' || job.accepted?.id === id), job ?? id);
      }
    }
  },

  'pgqueue.check() finds nothing': ({ evidence }, expect) => {
    for (const rows of evidence.checks) expect(rows.length === 0, rows);
  },

  'no rolled-back job runs': (history, expect) => {
    const seen = new Set<string | undefined>();
    for (const run of history.runs.values()) seen.add(run.call);
    for (const job of history.jobs.values()) seen.add(job.payload.call);
    for (const call of history.calls.values()) {
      if (call.outcome === 'absent') expect(!seen.has(call.call), call);
    }
  },

  'each call makes its jobs once, all or none': (history, expect) => {
    // Debounced payloads replace each other, and scheduled jobs come from no call.
    // Topics make several jobs of each payload, and check those themselves.
    const jobs = [...history.jobs.values()].filter(
      (job) => job.call && job.queue !== 'debounce' && !job.queue.startsWith('topic-'),
    );
    for (const made of groupBy(jobs, (job) => job.call)) {
      const { call, count, reply } = made[0]!.call!;
      const indexes = new Set(made.map((job) => job.payload.index));
      const underOwnIds = !reply || made.every((job) => reply.ids[job.payload.index!] === job.id);
      expect(made.length === count && indexes.size === count && underOwnIds, call);
    }
  },

  'no job is stuck': (history, expect) => {
    for (const job of history.jobs.values()) {
      // Flows check their blocked jobs, and the schedule ticks on until the end.
      const mayWait = job.queue === 'tick' || (job.queue === 'flow' && job.state === 'blocked');
      expect(mayWait || ['completed', 'dead', 'cancelled'].includes(job.state), job);
    }
  },

  'no job dies without cause': (history, expect) => {
    for (const job of history.jobs.values()) {
      if (job.state !== 'dead') continue;
      expect(
        job.payload.fails === 'always' ||
          (['once', 'doomed'].includes(job.queue) && wasLost(job.errors[0])),
        job,
      );
    }
  },

  'every second start is explained': (history, expect) => {
    for (const { runs, waits } of history.jobs.values()) {
      for (const [first, second] of pairs(runs)) {
        const how = first.end?.how;
        const faults = history.faultsOn(first.process, first.at, second.at);
        const hadEnded = first.end !== undefined && first.end.at <= second.at;
        // A journal that cannot be written aborts its run.
        const broke = how === 'broke' || (how === 'aborted' && (waits || first.queue === 'sender'));
        const askedForIt = how === 'failed' || how === 'snoozed' || (broke && faults[0]);
        expect((hadEnded && askedForIt) || faults.some((f) => f.dispossesses), [first, second]);
      }
    }
  },

  "no stale owner's outcome is accepted": (history, expect) => {
    for (const job of history.jobs.values()) {
      const { accepted, runs, errors, waits } = job;
      const isLast = !accepted || (accepted === runs.at(-1) && accepted.end?.how !== 'failed');
      // An attempt has one outcome at most, and a handler's error belongs to its own attempt.
      const attempts = errors.map((error) => error.attempt);
      const numbersFit =
        errors.every(
          (error) => (history.runs.get(error.message)?.attempt ?? error.attempt) === error.attempt,
        ) &&
        new Set(attempts).size === attempts.length &&
        (!accepted || (accepted.attempt === job.attempt && !attempts.includes(accepted.attempt)));
      expect(isLast && (waits || numbersFit), job);
    }
  },

  // After lost commits, a new job may have the id of a forgotten one that still runs.
  "no job gets another job's outcome": (history, expect) => {
    for (const job of history.jobs.values()) {
      const runs = [job.accepted, ...job.errors.map(({ message }) => history.runs.get(message))];
      // A debounced job that waits for its retry may get a new payload.
      const isOwn = (run: Run): boolean =>
        run.queue === job.queue &&
        (job.queue === 'debounce' ||
          (run.call === job.payload.call && run.index === job.payload.index));
      expect(
        runs.every((run) => !run || isOwn(run)),
        job,
      );
    }
  },

  'only an error uses up an attempt': (history, expect) => {
    for (const job of history.jobs.values()) {
      const most = job.errors.length + 1;
      if (job.state === 'completed')
        expect(job.waits ? job.attempt <= most : job.attempt === most, job);
    }
  },

  'no call fails without a fault': (history, expect) => {
    for (const { verdict, process, at } of history.calls.values()) {
      if (verdict) expect(!verdict.error || history.faultsOn(process, at, verdict.at)[0], verdict);
    }
  },

  'no process ends by itself, or outlives SIGTERM': (history, expect) => {
    for (const exit of history.notes('exit').values()) expect(exit.value === 'as told', exit);
  },
};
