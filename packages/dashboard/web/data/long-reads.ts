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
      // A full page of a search reads on until it knows whether a next one would have anything.
      if (jobs.size >= PAGE && page.jobs.length > 0)
        return { jobs: [...jobs.values()], cursor: cursor! };
      for (const job of page.jobs) jobs.set(job.id, job);
      const soFar = { jobs: [...jobs.values()], cursor: page.cursor };
      const isSearch = input.text ?? input.errorOf ?? input.group ?? input.kind;
      if (!page.cursor || (jobs.size >= PAGE && !isSearch) || made === MOST_REQUESTS) return soFar;
      onPart(soFar);
      cursor = page.cursor;
    }
  };
}

/** The jobs that an action would take. */
export interface Tally {
  owners: Reply<'count'>['owners'];
  /** What else would follow from cancelling or deleting them. */
  effects: string[];
  /** False if there may be more. */
  isWhole: boolean;
  /** Keep the action to the jobs that were counted. */
  bounds?: { lastId: string; asOf: string };
}

export function countAll(selection: Params, needsEffects: boolean): Load<Tally> {
  return async (signal, onPart) => {
    let tally: Tally = { owners: [], effects: [], isWhole: false };
    let isLinked = false;
    let cursor: string | undefined;
    for (let made = 0; !tally.isWhole && made < MOST_REQUESTS; made++) {
      const part = await read('count', { ...selection, ...tally.bounds, cursor }, signal);
      const { bounds = { lastId: part.lastId, asOf: part.asOf } } = tally;
      tally = {
        ...tally,
        owners: [...tally.owners, ...part.owners],
        isWhole: !part.cursor,
        bounds,
      };
      isLinked ||= part.linked.length > 0;
      cursor = part.cursor ?? undefined;
      onPart(tally);
    }
    if (!needsEffects || (tally.isWhole && !isLinked)) return tally;
    return { ...tally, effects: await read('effects', { ...selection, ...tally.bounds }, signal) };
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
