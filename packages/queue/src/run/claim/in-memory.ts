import { parseJson } from '@pg-queue/common';
import type { Answers } from '../../store/memory/answers.js';
import { realNow } from '../../store/memory/clock.js';
import type { MemoryJob } from '../../store/memory/memory-job.js';
import type { MemoryStore } from '../../store/memory/memory-store.js';
import type { ClaimedJob } from '../ownership/attempt.js';
import { claimAsVersion, claimJobs, type ClaimReply, poll } from './calls.js';

/** Answers one process's polls and claims with the jobs that it is offered, and with no others. */
export function answerClaims(answers: Answers, store: MemoryStore, offered: MemoryJob[]): void {
  answers.answer(poll, () => (offered[0] ? [[offered[0].queue, 0, null]] : []));

  answers.answer(claimAsVersion, ({ version, ...args }) => {
    for (const job of offered) if (job.queue === args.queue) job.version ??= version ?? 1;
    return answers.call(claimJobs, args);
  });

  answers.answer(claimJobs, ({ queue, limit, maxAttempts }) => {
    const now = realNow();
    const jobs = offered[0]?.queue === queue ? offered.splice(0, limit ?? 0) : [];
    for (const job of jobs) job.version ??= 1;
    for (const job of jobs) job.handlerMaxAttempts = maxAttempts;
    const reply: ClaimReply = {
      cursors: {},
      more: offered[0]?.queue === queue,
      cut: false,
      nextInMs: null,
      suspects: false,
      doubt: null,
      limited: false,
      rated: false,
      now: now * 1000,
    };
    return [[JSON.stringify([reply, jobs.map((job) => claimed(store, job, now))])]];
  });
}

/** Starts a job's next attempt. */
export function start(store: MemoryStore, job: MemoryJob): void {
  // A debounced job that has started cannot be replaced: the next call makes a new one.
  if (job.options.dedupe_key?.startsWith('d')) delete job.options.dedupe_key;
  store.update(job, { phase: 'running', isParked: false, attempt: job.attempt + 1 });
}

/** A started job, as take-jobs.sql encodes it. */
export function claimed(store: MemoryStore, job: MemoryJob, now: number): ClaimedJob {
  const { options, inFlow = false, hasSteps = false, version, compensatesId } = job;
  return [
    job.id,
    job.attempt,
    (now - job.createdAt) * 1000,
    store.clock.toApp(job.runAt).getTime(),
    parseJson(job.payloadJson),
    options.group_key ?? '',
    options.ordering_key ?? null,
    {
      maxAttempts: options.max_attempts ?? null,
      meta: options.meta ?? null,
      inFlow,
      hasSteps,
      version,
      compensatesId,
    },
  ];
}
