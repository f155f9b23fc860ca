import { setTimeout as sleep } from 'node:timers/promises';
import { type Job, PermanentError, type QueueService } from 'nestjs-pg-queue';
import type { EndEntry, Payload } from '../ledger/entries.js';
import { type Ledger, now } from '../ledger/ledger.js';
import type { AgentPlan } from '../stage/agent.js';
import type { Workload } from '../workloads/workload.js';

type ChaosJob = Job<Payload>;

let runs = 0;

/** A workload's handler, between a start and an end in the ledger. Results and errors name the run. */
export function recordedHandler(
  workload: Workload,
  ledger: Ledger,
  { name, losesCommits }: AgentPlan,
  service: Promise<QueueService>,
): (input: never) => Promise<unknown> {
  const runOne = async (job: ChaosJob, batch?: string): Promise<unknown> => {
    // The replay that looks for a job's compensations is no run of that job.
    if (job.isCompensating) {
      const skip = (): void => undefined;
      return workload.work?.(job, {
        run: '',
        losesCommits,
        ledger,
        queue: service,
        failAsPlanned: skip,
        maySleep: skip,
      });
    }
    const { queue, id, attempt, group, payload } = job;
    const { call, index, workMs, wakeAt = 0, fails } = payload;
    const run = `${name}:${++runs}`;
    const end = (how: EndEntry['how'], error?: string): void =>
      ledger.write({ type: 'end', run, how, error });
    ledger.write({ type: 'start', run, queue, id, attempt, call, index, group, batch });

    try {
      if (workMs) await sleep(workMs, undefined, { signal: job.signal });
      if (wakeAt && now() < wakeAt) {
        end('snoozed');
        return job.snooze(Math.max(0, Math.ceil(wakeAt - now())));
      }
      const failAsPlanned = (): void => {
        if (fails === 'always') throw new PermanentError(run);
        if (fails === 'once' && attempt === 1) throw new Error(run);
      };
      const tools = {
        run,
        losesCommits,
        ledger,
        queue: service,
        failAsPlanned,
        maySleep: () => end('snoozed'),
      };
      await (workload.work ? workload.work(job, tools) : failAsPlanned());
      end('done');
      return run;
    } catch (error) {
      if ((error as Error).message === run) end('failed');
      else end(job.signal.aborted ? 'aborted' : 'broke', String(error));
      throw error;
    }
  };

  if (!workload.options?.batch) return (job: ChaosJob) => runOne(job);
  return (jobs: ChaosJob[]) => {
    const batch = `${name}:${runs + 1}`;
    return Promise.all(jobs.map((job) => runOne(job, batch).catch((error) => job.fail(error))));
  };
}
