import { parseJson } from '@pg-queue/common';
import type { StoredOptions } from '../../model/enqueue-options.js';
import { realNow } from '../../store/memory/clock.js';
import type { MemoryJob } from '../../store/memory/memory-job.js';
import type { MemoryPart } from '../../store/memory/memory-store.js';
import { enqueueFlows, readFlowInputs } from './calls.js';
import type { FlowNode } from './flow-graph.js';

interface Node {
  name: string;
  parents: MemoryJob[];
  children: MemoryJob[];
  waitingFor: number;
}

export const flowsInMemory: MemoryPart = (store) => {
  const nodes = store.table<string, Node>();
  const nodeOf = (id: unknown): Node => nodes.get(String(id)) as Node;

  store.answer(enqueueFlows, (args) => {
    const payloads = parseJson(args.payloads as string) as unknown[];
    const given = args.options as (StoredOptions & FlowNode)[];
    const jobs = given.map((options, index) =>
      store.insert(options.queue as string, JSON.stringify(payloads[index]), options),
    );
    given.forEach(({ name, place_in_flow, parents, children }, index) => {
      const at = (place: number): MemoryJob => jobs[index - place_in_flow + place] as MemoryJob;
      const job = at(place_in_flow);
      const waitingFor = parents.length;
      nodes.set(job.id, { name, parents: parents.map(at), children: children.map(at), waitingFor });
      job.inFlow = true;
      job.flowId = at(0).id;
      if (waitingFor === 0) store.open(job);
    });
    return { ids: jobs.map(({ id }) => id), from: realNow() * 1000 };
  });

  store.answer(readFlowInputs, ({ id }) =>
    nodeOf(id).parents.map((parent) => {
      const { result } = parent;
      const { name } = nodeOf(parent.id);
      return typeof result === 'string' ? [name, result] : [name, undefined, result?.error];
    }),
  );

  store.onDescribe(({ id }) => {
    const parents = nodes.get(id)?.parents.filter(({ phase }) => phase !== 'completed') ?? [];
    const blockedBy = parents.map((parent) => ({
      ...store.blocker('flow', parent),
      name: nodeOf(parent.id).name,
    }));
    return store.jobs.get(id)?.phase === 'held' && parents.length > 0 ? { blockedBy } : {};
  });

  // The jobs after a dead one stay blocked.
  store.onEnd(({ id, phase }) => {
    for (const child of nodes.get(id)?.children ?? []) {
      if (phase === 'cancelled') store.end(child, 'cancelled');
      if (phase === 'completed' && --nodeOf(child.id).waitingFor === 0 && !store.hasEnded(child)) {
        child.runAt = Math.max(child.runAt, store.clock.now);
        store.open(child);
      }
    }
  });
};
