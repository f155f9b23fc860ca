import type { Logger } from '@pg-queue/common';
import type { Job } from '../engine.js';
import { readFlowInputs } from '../features/flows/calls.js';
import { receiveMessages } from '../features/messages/calls.js';
import { loadSteps } from '../features/steps/calls.js';
import { engineSettings } from '../model/engine-options.js';
import { handlerSettings } from '../model/handler-options.js';
import { claimed, start } from '../run/claim/in-memory.js';
import { Attempt } from '../run/ownership/attempt.js';
import { Claim } from '../run/ownership/claim.js';
import { LeaseTerm } from '../run/ownership/lease-term.js';
import { JobServices } from '../run/worker/job-services.js';
import { ProgressWriter } from '../run/worker/progress-writer.js';
import { RunningJob } from '../run/worker/running-job.js';
import { Answers } from '../store/memory/answers.js';
import { memoryEngine, memoryHost } from './memory-engine.js';
import { createMemoryStore } from './memory-parts.js';

/** What a job without a worker finds when it looks. */
export interface LoneJobSetting {
  logger: Logger;
  manager?: object;
  inputs?: object;
  /** The steps and sleeps that count as done. It is read at each step. */
  done: ReadonlyMap<string, { kind: 'step' | 'sleep'; result?: unknown }>;
  /** A receive takes the first of these that it waits for, or else times out at once. */
  messages?: readonly { name: string; payload: unknown }[];
}

/** The real job in its first attempt, on a store of its own, for a handler that a test calls itself. */
export function loneJob({ logger, manager, inputs, done, messages = [] }: LoneJobSetting): Job {
  const store = createMemoryStore();
  const settings = engineSettings({});
  const host = memoryHost(logger, manager);
  const answers = new Answers(store);
  const { database, jobMethods } = memoryEngine(settings, host, store, answers);
  const progress = new ProgressWriter(database);
  // Nothing closes this job, so it must leave no timer.
  progress.stop();
  const services = new JobServices(database, progress, host, settings.maxPayloadBytes);
  void services.log.stop();

  answers.answer(readFlowInputs, () =>
    Object.entries(inputs ?? {}).map(([name, result]): [string, string] => [
      name,
      JSON.stringify(result),
    ]),
  );
  answers.answer(loadSteps, ({ name }) => {
    const step = name === null ? undefined : done.get(name);
    if (name === null || !step) return { steps: [], isAll: false };
    const json = services.encodeResult(step.result, `The result of the step "${name}"`);
    return { steps: [[name, { kind: step.kind, json, sleepMs: null }]], isAll: false };
  });
  const unread = [...messages];
  answers.answer(receiveMessages, ({ receives }) =>
    receives.map(({ names }) => {
      const index = unread.findIndex(({ name }) => names.includes(name));
      const [message] = index < 0 ? [] : unread.splice(index, 1);
      const json = services.encodeResult(message?.payload ?? null, 'The payload of a message');
      return { kind: 'receive', message: message?.name, json, sleepMs: null };
    }),
  );

  const stored = store.insert('test', 'null', {});
  store.update(stored, { inFlow: inputs !== undefined, hasSteps: true });
  start(store, stored);
  const claim = new Claim(new LeaseTerm(1, Infinity), stored.queue);
  claim.claimedAtMicros = stored.createdAt * 1000;
  const { maxAttempts } = handlerSettings(stored.queue, {}, settings);
  const attempt = new Attempt(claim, claimed(store, stored, stored.createdAt), maxAttempts);
  store.onEnd(() => (attempt.hasOutcome = true));
  return new (RunningJob.with(jobMethods))(attempt, services) as unknown as Job;
}
