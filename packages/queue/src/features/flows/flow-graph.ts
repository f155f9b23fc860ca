import { invalidOption, PgQueueError, record, suggest, text, unchecked } from '@pg-queue/common';
import { draftAll } from '../../enqueue/call-size.js';
import { type Draft, type JobDrafter, withLabel } from '../../enqueue/job-drafter.js';
import { type JobOptions, wholeJobRules } from '../../model/enqueue-options.js';
import type { InputOf, QueueRef } from '../../model/queue-definition.js';

/** One job of a flow. It cannot be deduplicated, since other jobs depend on this very one. */
export interface FlowJob<
  Queue extends QueueRef = QueueRef,
  Name extends string = string,
> extends Omit<JobOptions, 'unique' | 'debounce' | 'throttle'> {
  queue: Queue;
  payload: InputOf<Queue>;
  /** The names of the jobs that must complete first. */
  after?: readonly Name[];
}

/** As enqueue_flows and drafts_of read it. A job is known by its place in the flow, from 0. */
export interface FlowNode {
  name: string;
  place_in_flow: number;
  parents: number[];
  children: number[];
}

const MOST_JOBS = 200_000;
const MOST_EDGES = 1_000_000;
const nodeName = text(200, 'INVALID_NAME');

const RULES = {
  ...wholeJobRules('in a flow, where other jobs depend on this very job', 'INVALID_FLOW'),
  queue: unchecked,
  after: unchecked,
};

function invalidFlow(message: string): PgQueueError {
  return new PgQueueError('INVALID_FLOW', message);
}

/** Checks a flow, and gives its jobs' drafts and names in the same order. */
export function draftFlow(
  flow: unknown,
  drafter: JobDrafter,
): { drafts: Draft[]; names: string[] } {
  const jobs = record(flow, 'The flow');
  const names = Object.keys(jobs);
  if (names.length === 0 || names.length > MOST_JOBS) {
    throw invalidFlow(`A flow must have 1 to ${MOST_JOBS} jobs, but this has ${names.length}.`);
  }
  const inJob = <T>(name: string, work: (job: Record<string, unknown>) => T): T => {
    try {
      return work(record(jobs[name], 'The job'));
    } catch (error) {
      throw withLabel(`enqueueFlow, job "${name}"`, error);
    }
  };

  let edges = 0;
  const parentsIn = (job: Record<string, unknown>): string[] => {
    const after = job.after ?? [];
    if (!Array.isArray(after)) throw invalidOption('job.after', 'a list of names', after);
    if ((edges += after.length) > MOST_EDGES) {
      throw invalidFlow(`A flow may have at most ${MOST_EDGES} "after" entries.`);
    }
    return Array.from(new Set(after as unknown[]), (parent) => {
      const name = nodeName(parent, 'A name in job.after');
      if (Object.hasOwn(jobs, name)) return name;
      throw invalidFlow(`There is no job "${name}" to come after.${suggest(name, names)}`);
    });
  };
  const parentsOf = new Map(
    names.map((name) => [nodeName(name, "A flow job's name"), inJob(name, parentsIn)]),
  );

  const nodes = parentsFirst(parentsOf);
  const drafts = draftAll('enqueueFlow', nodes, (node) => ({
    ...inJob(node.name, (job) =>
      drafter.one(job.queue as QueueRef, job.payload, job, RULES, 'job'),
    ),
    featureOptions: node,
  }));
  return { drafts, names: nodes.map(({ name }) => name) };
}

/**
 * The jobs as listed, except that each comes after its parents. Ids follow this order, so no job is
 * ahead of one that it waits for in the line of an ordering key.
 */
function parentsFirst(parentsOf: ReadonlyMap<string, readonly string[]>): FlowNode[] {
  const nodes = new Map<string, FlowNode>();
  // The jobs that wait to be placed, each a parent of the one before, with how many of its own are seen to.
  const path: string[] = [];
  const seenTo = new Map<string, number>();
  const visit = (name: string): void => {
    if (nodes.has(name)) return;
    if (seenTo.has(name)) throw cycleError([...path.slice(path.indexOf(name)), name]);
    path.push(name);
    seenTo.set(name, 0);
  };

  for (const listed of parentsOf.keys()) {
    visit(listed);
    for (let name; (name = path.at(-1)) !== undefined;) {
      const [parents, count] = [parentsOf.get(name)!, seenTo.get(name)!];
      seenTo.set(name, count + 1);
      if (count < parents.length) {
        visit(parents[count]!);
        continue;
      }
      const node: FlowNode = { name, place_in_flow: nodes.size, parents: [], children: [] };
      for (const parent of parents.map((parent) => nodes.get(parent)!)) {
        node.parents.push(parent.place_in_flow);
        parent.children.push(node.place_in_flow);
      }
      nodes.set(path.pop()!, node);
    }
  }
  return [...nodes.values()];
}

function cycleError(cycle: readonly string[]): PgQueueError {
  const shown = cycle.slice(0, 20).map((name) => `"${name}"`);
  return invalidFlow(
    `The flow has a cycle: ${shown.join(' after ')}${cycle.length > 20 ? ' …' : ''}.`,
  );
}
