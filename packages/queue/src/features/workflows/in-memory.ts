import { parseJson } from '@pg-queue/common';
import type { MemoryPart } from '../../store/memory/memory-store.js';
import { answerChildren } from '../children/in-memory.js';
import { answerCompensations } from '../compensation/in-memory.js';
import { answerMessages } from '../messages/in-memory.js';
import { answerSteps, MemorySteps } from '../steps/in-memory.js';

export const workflowsInMemory: MemoryPart = (store) => {
  const steps = new MemorySteps(store);
  // Each also gives its part of describe-workflow.sql.
  const describers = [answerSteps, answerMessages, answerChildren, answerCompensations].map(
    (answer) => answer(store, steps),
  );
  store.on('park', (job) => steps.resume(job));
  store.on('retry', (job) => steps.retry(job));
  store.onDescribe((job) => ({
    workflow: Object.assign({}, ...describers.map((describe) => describe(job))) as object,
    steps: [...steps.of(job.id)].flatMap(([name, { json, isOpen, failures, savedAt, wakeAt }]) =>
      isOpen || failures !== undefined
        ? []
        : {
            name,
            result: parseJson(json ?? 'null'),
            savedAt: steps.shown(savedAt),
            wakeAt: steps.shown(wakeAt),
          },
    ),
  }));
};
