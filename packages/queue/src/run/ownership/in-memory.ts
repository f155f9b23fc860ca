import type { MemoryPart } from '../../store/memory/memory-store.js';
import { registerProcess, renewLease, retireProcess } from './calls.js';

/** A lease that is never lost, in a cluster of one. */
export const ownershipInMemory: MemoryPart = (store) => {
  let lastProcess = 0;
  store.answer(registerProcess, () => ++lastProcess);
  store.answer(renewLease, () => ({
    locked: false,
    steady: true,
    cancelled: [],
    othersExpired: false,
    peers: 0,
  }));
  store.answer(retireProcess, () => null);
};
