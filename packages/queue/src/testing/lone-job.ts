import { encodeRichJson, type Logger } from '@pg-queue/common';
import { type Job, QueueEngine } from '../engine.js';
import { readFlowInputs } from '../features/flows/calls.js';
import { peekMessages, setMessageAside } from '../features/messages/calls.js';
import { appendSteps, loadStepsOf } from '../features/steps/calls.js';
import { engineSettings } from '../model/engine-options.js';
import { HANDLER_DEFAULTS } from '../model/handler-options.js';
import { jobsLackingSteps } from '../run/finish/calls.js';
import { Attempt, type ClaimedJob } from '../run/ownership/attempt.js';
import { Claim } from '../run/ownership/claim.js';
import { LeaseTerm } from '../run/ownership/lease-term.js';
import { completeOwned } from '../run/worker/calls.js';
import { JobServices } from '../run/worker/job-services.js';
import { ProgressWriter } from '../run/worker/progress-writer.js';
import type { SqlFunction } from '../store/calls/sql-function.js';
import { mockHost } from './mock-host.js';

/** What a job without a worker finds when it looks. */
export interface LoneJobSetting {
  logger: Logger;
  manager?: object;
  inputs?: object;
  /** The results of the steps that count as done. */
  steps?: Record<string, unknown>;
  /** A receive takes the first of these that it waits for. */
  messages?: readonly { name: string; payload: unknown }[];
}

/** The real job in its first attempt, with no database, for a handler that a test calls itself. */
export function loneJob({
  logger,
  manager,
  inputs,
  steps = {},
  messages = [],
}: LoneJobSetting): Job {
  const settings = engineSettings({});
  const host = mockHost(logger, manager);
  const { database, JobClass } = new QueueEngine(settings, host);
  const progress = new ProgressWriter(database);
  // Nothing closes this job, so it must leave no timer.
  progress.stop();
  const services = new JobServices(database, progress, host, settings.maxPayloadBytes);
  void services.log.stop();

  const claim = new Claim(new LeaseTerm(1, Infinity), 'test');
  claim.claimedAtMicros = Date.now() * 1000;
  claim.receivedAt = claim.sentAt;
  const rest = { maxAttempts: null, meta: null, inFlow: inputs !== undefined, hasSteps: true };
  const claimed: ClaimedJob = [1, 1, 0, 0, null, '', null, rest];
  const attempt = new Attempt(claim, claimed, { options: HANDLER_DEFAULTS });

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
  answer(jobsLackingSteps, () => []);
  answer(readFlowInputs, () =>
    Object.entries(inputs ?? {}).map(([name, result]): [string, string] => [
      name,
      JSON.stringify(result),
    ]),
  );
  const unread = new Map(messages.map((message, index) => [`${index + 1}`, message]));
  answer(appendSteps, ({ steps: changes }) => {
    for (const { takes = '' } of changes) unread.delete(takes);
    return ['stored'];
  });
  answer(loadStepsOf, () => {
    const entries = Object.entries(steps).map(([name, result]) => {
      const limits = {
        subject: `The result of the step "${name}"`,
        maxBytes: settings.maxPayloadBytes,
      };
      return {
        name,
        kind: 'step',
        state: 'done',
        isOptional: true,
        json: encodeRichJson(result, limits),
      };
    });
    return [{ entries, isAll: true }];
  });
  answer(peekMessages, ({ receives }) =>
    receives.map(({ names }) => {
      const [id, message] = [...unread].find(([, { name }]) => names.includes(name)) ?? [];
      const json = services.encodeResult(message?.payload ?? null, 'The payload of a message');
      return message ? { id, name: message.name, json, sentAt: 0 } : false;
    }),
  );
  answer(setMessageAside, ({ messageId }) => unread.delete(String(messageId)));
  return new JobClass(attempt, services) as unknown as Job;
}
