import {
  invalidOption,
  PgQueueError,
  record,
  type Rule,
  suggest,
  text,
  unchecked,
} from '@pg-queue/common';
import { draftAll } from '../../enqueue/call-size.js';
import { type Draft, type JobDrafter, withLabel } from '../../enqueue/job-drafter.js';
import { JOB_RULES, type JobOptions } from '../../model/enqueue-options.js';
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

/**
 * As enqueue-flows.sql and drafts-of.sql read it. A job is known by its index in the flow, from 0.
 */
export interface FlowNode {
  name: string;
  place_in_flow: number;
  parents: number[];
  children: number[];
}

const MOST_JOBS = 200_000;
const MOST_EDGES = 1_000_000;
const nodeName = text(200, 'INVALID_NAME');

const notInFlows: Rule<never> = (_, name) => {
  throw invalidFlow(`${name} cannot be used in a flow, where other jobs depend on this very job.`);
};

const RULES = {
  ...JOB_RULES,
  ...{ unique: notInFlows, debounce: notInFlows, throttle: notInFlows },
  ...{ queue: unchecked, payload: unchecked, after: unchecked },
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
  const indexOf = new Map(names.map((name, index) => [nodeName(name, "A flow job's name"), index]));
  const nodes = names.map((name, index): FlowNode => ({
    name,
    place_in_flow: index,
    parents: [],
    children: [],
  }));
  let edges = 0;

  const inJob = <T>({ name }: FlowNode, work: (job: Record<string, unknown>) => T): T => {
    try {
      return work(record(jobs[name], 'The job'));
    } catch (error) {
      throw withLabel(`enqueueFlow, job "${name}"`, error);
    }
  };

  for (const [index, node] of nodes.entries()) {
    inJob(node, (job) => {
      const after = job.after ?? [];
      if (!Array.isArray(after)) throw invalidOption('job.after', 'a list of names', after);
      if ((edges += after.length) > MOST_EDGES) {
        throw invalidFlow(`A flow may have at most ${MOST_EDGES} "after" entries.`);
      }
      for (const parent of new Set(after as unknown[])) {
        const name = nodeName(parent, 'A name in job.after');
        const parentIndex = indexOf.get(name);
        if (parentIndex === undefined)
          throw invalidFlow(`There is no job "${name}" to come after.${suggest(name, names)}`);
        node.parents.push(parentIndex);
        nodes[parentIndex]?.children.push(index);
      }
    });
  }
  const drafts = draftAll('enqueueFlow', nodes, (node) => ({
    ...inJob(node, (job) => drafter.one(job.queue as QueueRef, job.payload, job, RULES, 'job')),
    featureOptions: node,
  }));
  assertAcyclic(nodes);
  return { drafts, names };
}

/** Removes the jobs that could run, one after another. Any that are left wait on a cycle. */
function assertAcyclic(nodes: readonly FlowNode[]): void {
  const at = (index: number): FlowNode => nodes[index] as FlowNode;
  const waiting = new Map(nodes.map((node) => [node, node.parents.length]));
  const runnable = nodes.filter((node) => node.parents.length === 0);
  for (const node of runnable) {
    waiting.delete(node);
    for (const child of node.children.map(at)) {
      const left = (waiting.get(child) ?? 0) - 1;
      waiting.set(child, left);
      if (left === 0) runnable.push(child);
    }
  }

  const path = new Set<FlowNode>();
  let [node] = waiting.keys();
  while (node && !path.has(node)) {
    path.add(node);
    node = node.parents.map(at).find((parent) => waiting.has(parent));
  }
  if (!node) return;
  const cycle = [...path].slice([...path].indexOf(node)).concat(node);
  const shown = cycle.slice(0, 20).map(({ name }) => `"${name}"`);
  throw invalidFlow(
    `The flow has a cycle: ${shown.join(' after ')}${cycle.length > 20 ? ' …' : ''}.`,
  );
}
