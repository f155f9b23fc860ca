export { Clock } from '../store/memory/clock.js';
export type { MemoryStore } from '../store/memory/memory-store.js';
export { loneJob } from './lone-job.js';
export { memoryEngine, memoryHost } from './memory-engine.js';
export { createMemoryStore } from './memory-parts.js';
export * from './schedule-ticks.js';
export { moveStoredTimes } from './stored-times.js';
export { TestScheduleService } from './test-schedule-service.js';
export { DatabaseWorker, MemoryWorker, type TestWorker } from './test-worker.js';
