import { parseJson } from '@pg-queue/common';
import type { ArgumentsTo } from '../../../store/calls/sql-function.js';
import { uniqueKeyOf } from '../../../model/topic-key.js';
import { findByKey } from '../../../store/job/calls.js';
import type { MemoryJob } from '../../../store/memory/memory-job.js';
import type { MemoryPart } from '../../../store/memory/memory-store.js';
import { noDatabase } from '../../../store/memory/answers.js';
import { getJob, listJobs, matchJobs } from './calls.js';
import type { DescribedJob, JobRecord } from './job-record.js';

export const searchInMemory: MemoryPart = (store) => {
  /** As describe-job.sql gives it, with numbers for its dates. */
  function describe(job: MemoryJob): JobRecord {
    const { id, queue, attempt, options, result } = job;
    const time = (at: number | undefined): number | null =>
      at === undefined ? null : store.clock.toApp(at).getTime();
    const record: Record<keyof JobRecord, unknown> = {
      ...{ id, queue, attempt },
      state: store.stateOf(job),
      payload: parseJson(job.payloadJson),
      priority: options.priority ?? 0,
      group: options.group_key ?? null,
      key: uniqueKeyOf(options),
      tags: [...(options.tags ?? [])],
      orderingKey: options.ordering_key ?? null,
      flowId: job.flowId ?? null,
      parentId: job.parentId ?? null,
      compensatesId: job.compensatesId ?? null,
      meta: { ...options.meta },
      maxAttempts: options.max_attempts ?? job.handlerMaxAttempts ?? null,
      errors: (job.errors ?? []).map((error) => ({ ...error, at: time(error.at) })),
      progress: parseJson(job.progressJson ?? 'null'),
      result: parseJson(typeof result === 'string' ? result : 'null'),
      createdAt: job.createdAt,
      runAt: time(job.runAt),
      startedAt: time(job.startedAt),
      endedAt: time(job.endedAt),
      payloadReplacedAt: time(job.payloadReplacedAt),
    };
    return record as JobRecord;
  }

  /** One page of the jobs that match, by id. */
  function find({ filter, cursor, limit }: ArgumentsTo<typeof listJobs>): {
    jobs: MemoryJob[];
    next: object | null;
  } {
    if (filter.similarError !== undefined) noDatabase();
    const oldestFirst = filter.oldestFirst ?? filter.parent !== undefined;
    const after = Number((cursor as { after?: { id: string } } | null)?.after?.id);
    const includes = (whole: string, part = ''): boolean =>
      whole.toLowerCase().includes(part.toLowerCase());
    const all = [...store.jobs.values()].filter((job) => {
      const { id, queue, options, error = '' } = job;
      return (
        !(oldestFirst ? Number(id) <= after : Number(id) >= after) &&
        Number(id) <= Number(filter.lastId ?? id) &&
        filter.states.includes(store.stateOf(job)) &&
        queue === (filter.queue ?? queue) &&
        options.group_key === (filter.group ?? options.group_key) &&
        job.parentId === (filter.parent ?? job.parentId) &&
        (filter.tag === undefined || options.tags?.includes(filter.tag)) &&
        error === (filter.exactError ?? error) &&
        includes(error, filter.error) &&
        (id === filter.text ||
          includes([job.payloadJson, JSON.stringify(options.meta), error].join('\n'), filter.text))
      );
    });
    const jobs = (oldestFirst ? all : all.reverse()).slice(0, limit ?? 0);
    return {
      jobs,
      next:
        jobs.length < all.length ? { queue: '*', part: 1, after: { id: jobs.at(-1)?.id } } : null,
    };
  }

  store.answer(findByKey, ({ queue, key, group }) => {
    const direct = store.withKeyOf({
      queue: queue as string,
      options: { dedupe_key: `u${key}`, group_key: group ?? undefined },
    });
    const holder = direct.findLast((job) => !store.hasEnded(job));
    if (holder) return holder.id;
    const jobs = [...store.jobs.values()].filter(
      (job) =>
        job.queue === queue &&
        (job.options.group_key ?? '') === (group ?? '') &&
        uniqueKeyOf(job.options) === key,
    );
    return (jobs.findLast((job) => !store.hasEnded(job)) ?? jobs.at(-1))?.id ?? null;
  });

  store.answer(getJob, ({ id }) => {
    const job = store.jobs.get(String(id));
    return {
      blockedBy: [],
      ...((job && store.detailsOf(job)) as Pick<DescribedJob, 'steps' | 'log' | 'workflow'>),
      job: job ? describe(job) : null,
    };
  });

  store.answer(listJobs, (search) => {
    const { jobs, next } = find(search);
    return { jobs: jobs.map(describe), next };
  });

  store.answer(matchJobs, (search) => {
    const { jobs, next } = find(search);
    const ids = jobs.flatMap((job) => (job.compensatesId && !store.hasEnded(job) ? [] : job.id));
    return { ids, next, lastId: [...store.jobs.keys()].at(-1) ?? '0' };
  });
};
