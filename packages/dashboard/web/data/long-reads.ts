// The server reads for a bounded time in each request. These put several requests together.
import { read, type Reply } from './api.js';
import type { Params } from './route.js';
import type { Load } from './use-read.js';

const MOST_REQUESTS = 50;
const PAGE = 50;
/** The ids of this many groups fit in a request's header. */
const MOST_GROUPS = 200;

/** A page of jobs. `isGone` says that the job which stood for the chosen error is gone. */
export type JobList = Reply<'jobs'> & { isGone?: boolean };

export function fullPage(input: Params): Load<JobList> {
  return async (signal, onPart) => {
    const jobs = new Map<string, JobList['jobs'][number]>();
    let { cursor } = input;
    for (let made = 1; ; made++) {
      const page = await read('jobs', { ...input, cursor }, signal).catch((error: Error) => {
        if (input.errorOf && error.cause === 404) return undefined;
        throw error;
      });
      if (!page) return { jobs: [], cursor: null, isGone: true };
      for (const job of page.jobs) jobs.set(job.id, job);
      const soFar = { jobs: [...jobs.values()], cursor: page.cursor };
      if (!page.cursor || jobs.size >= PAGE || made === MOST_REQUESTS) return soFar;
      onPart(soFar);
      cursor = page.cursor;
    }
  };
}

export interface Tally {
  total: number;
  /** How many have an ordering key. */
  ordered: number;
  queues: Map<string, number>;
  groups: Map<string, number>;
  /** False if there may be more. */
  isWhole: boolean;
  lastId?: string;
}

export function tallyOf(owners: Reply<'count'>['owners'], before?: Tally): Tally {
  const { total = 0, ordered = 0 } = before ?? {};
  const tally = {
    total,
    ordered,
    queues: new Map(before?.queues),
    groups: new Map(before?.groups),
    isWhole: true,
  };
  for (const { queue, group, count, ordered } of owners) {
    tally.total += count;
    tally.ordered += ordered;
    tally.queues.set(queue, (tally.queues.get(queue) ?? 0) + count);
    tally.groups.set(group ?? '', (tally.groups.get(group ?? '') ?? 0) + count);
  }
  return tally;
}

export function countAll(selection: Params): Load<Tally> {
  return async (signal, onPart) => {
    let tally: Tally | undefined;
    let cursor: string | undefined;
    for (let made = 1; ; made++) {
      const part = await read('count', { ...selection, lastId: tally?.lastId, cursor }, signal);
      tally = {
        ...tallyOf(part.owners, tally),
        isWhole: !part.cursor,
        lastId: tally?.lastId ?? part.lastId,
      };
      if (!part.cursor || made === MOST_REQUESTS) return tally;
      onPart(tally);
      cursor = part.cursor;
    }
  };
}

type DeadGroups = Pick<Reply<'dead'>, 'groups' | 'complete'>;

export function allDeadGroups(queue: string | undefined): Load<DeadGroups> {
  return async (signal, onPart) => {
    let groups: DeadGroups['groups'] = [];
    let hasAll = true;
    let from: object | undefined;
    for (let made = 1; ; made++) {
      const known = groups.map((group) => group.sampleId);
      const part = await read('dead', { queue, from, known }, signal);
      for (const found of part.groups) {
        const group = groups.find(({ sampleId }) => sampleId === found.like);
        if (!group) groups.push(found);
        else {
          group.count += found.count;
          group.varies ||= found.varies;
          group.firstAt = Math.min(group.firstAt, found.firstAt);
          group.lastAt = Math.max(group.lastAt, found.lastAt);
        }
      }
      hasAll &&= part.complete && groups.length <= MOST_GROUPS;
      groups = groups.toSorted((a, b) => b.count - a.count).slice(0, MOST_GROUPS);
      const soFar = { groups: structuredClone(groups), complete: hasAll && !part.next };
      if (!part.next || made === MOST_REQUESTS) return soFar;
      onPart(soFar);
      from = part.next;
    }
  };
}
