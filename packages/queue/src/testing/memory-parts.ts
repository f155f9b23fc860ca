import { enqueueInMemory } from '../enqueue/in-memory.js';
import { flowsInMemory } from '../features/flows/in-memory.js';
import { resultsInMemory } from '../features/results/in-memory.js';
import { topicsInMemory } from '../features/topics/in-memory.js';
import { actionsInMemory } from '../operate/admin/actions/in-memory.js';
import { searchInMemory } from '../operate/admin/search/in-memory.js';
import { deathsInMemory } from '../operate/deaths/in-memory.js';
import { workflowsInMemory } from '../features/workflows/in-memory.js';
import { storedChannelsInMemory } from '../features/stored-channels/in-memory.js';
import { finishInMemory } from '../run/finish/in-memory.js';
import { logInMemory } from '../run/log/in-memory.js';
import { ownershipInMemory } from '../run/ownership/in-memory.js';
import { workerInMemory } from '../run/worker/in-memory.js';
import { type MemoryPart, MemoryStore } from '../store/memory/memory-store.js';

/** All that works in a test without a database. A feature adds its `in-memory.ts` here. */
const PARTS: readonly MemoryPart[] = [
  enqueueInMemory,
  ownershipInMemory,
  workerInMemory,
  logInMemory,
  searchInMemory,
  actionsInMemory,
  deathsInMemory,
  finishInMemory,
  workflowsInMemory,
  flowsInMemory,
  resultsInMemory,
  topicsInMemory,
  storedChannelsInMemory,
];

export function createMemoryStore(): MemoryStore {
  const store = new MemoryStore();
  for (const part of PARTS) part(store);
  return store;
}
