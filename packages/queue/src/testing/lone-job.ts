import type { Logger } from '@pg-queue/common';
import { type Job, QueueEngine } from '../engine.js';
import { readFlowInputs } from '../features/flows/calls.js';
import { receiveMessages } from '../features/messages/calls.js';
import { loadSteps, saveStep, saveStepFailure, saveSteps } from '../features/steps/calls.js';
import { engineSettings } from '../model/engine-options.js';
import { HANDLER_DEFAULTS } from '../model/handler-options.js';
import { Attempt, type ClaimedJob } from '../run/ownership/attempt.js';
import { Claim } from '../run/ownership/claim.js';
import { LeaseTerm } from '../run/ownership/lease-term.js';
import { completeOwned } from '../run/worker/calls.js';
import { JobServices } from '../run/worker/job-services.js';
import { ProgressWriter } from '../run/worker/progress-writer.js';
import { RunningJob } from '../run/worker/running-job.js';
import type { SqlFunction } from '../store/calls/sql-function.js';
import { mockHost } from './mock-host.js';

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

/** The real job in its first attempt, with no database, for a handler that a test calls itself. */
export function loneJob({ logger, manager, inputs, done, messages = [] }: LoneJobSetting): Job {
  const settings = engineSettings({});
  const host = mockHost(logger, manager);
  const { database, jobMethods } = new QueueEngine(settings, host);
  const progress = new ProgressWriter(database);
  // Nothing closes this job, so it must leave no timer.
  progress.stop();
  const services = new JobServices(database, progress, host, settings.maxPayloadBytes);
  void services.log.stop();

  const claim = new Claim(new LeaseTerm(1, Infinity), 'test');
  claim.claimedAtMicros = Date.now() * 1000;
  const rest = { maxAttempts: null, meta: null, inFlow: inputs !== undefined, hasSteps: true };
  const claimed: ClaimedJob = [1, 1, 0, 0, null, '', null, rest];
  const attempt = new Attempt(claim, claimed, HANDLER_DEFAULTS.maxAttempts);

  const answers = new Map<string, (args: never) => unknown>();
  const answer = <Arguments>(
    called: SqlFunction<Arguments>,
    reply: (args: Arguments) => unknown,
  ): unknown => answers.set(called.name, reply);
  const call = database.call.bind(database);
  database.call = (called, args) => {
    const reply = answers.get(called.name);
    return reply ? Promise.resolve(args as never).then(reply as () => never) : call(called, args);
  };

  answer(completeOwned, () => (attempt.hasOutcome = true));
  answer(readFlowInputs, () =>
    Object.entries(inputs ?? {}).map(([name, result]): [string, string] => [
      name,
      JSON.stringify(result),
    ]),
  );
  answer(saveStep, () => true);
  answer(saveStepFailure, () => true);
  answer(saveSteps, () => []);
  answer(loadSteps, ({ name }) => {
    const step = name === null ? undefined : done.get(name);
    if (name === null || !step) return { steps: [], isAll: false };
    const json = services.encodeResult(step.result, `The result of the step "${name}"`);
    return { steps: [[name, { kind: step.kind, json, sleepMs: null }]], isAll: false };
  });
  const unread = [...messages];
  answer(receiveMessages, ({ receives }) =>
    receives.map(({ names }) => {
      const index = unread.findIndex(({ name }) => names.includes(name));
      const [message] = index < 0 ? [] : unread.splice(index, 1);
      const json = services.encodeResult(message?.payload ?? null, 'The payload of a message');
      return { kind: 'receive', message: message?.name, json, sleepMs: null };
    }),
  );
  return new (RunningJob.with(jobMethods))(attempt, services) as unknown as Job;
}
