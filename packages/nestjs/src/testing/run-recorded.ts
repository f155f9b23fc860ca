import { type Logger, messageOf } from '@pg-queue/common';
import {
  createInvoker,
  type EngineSettings,
  errorRecord,
  type Handler,
  retryDelay,
} from '@pg-queue/queue';
import type { RecordedJob } from './recorded-jobs.js';
import { createTestJob, type TestJob } from './test-job.js';
import type { JobRun } from './test-runtime.js';
import { throughJson } from './through-json.js';

/** What all runs of one module share. */
export interface RunSetting {
  settings: EngineSettings;
  logger: Logger;
  manager: object | undefined;
  changed(): void;
}

type Ending = { value: unknown } | { error: unknown };

/** Calls a handler on one job or a batch, behind the real schema check and `around`. */
export async function runRecorded(
  handler: Handler,
  records: readonly RecordedJob[],
  setting: RunSetting,
): Promise<JobRun[]> {
  const { around } = setting.settings;
  const jobs = records.map((record) => begin(record, handler, setting));
  setting.changed();
  let endingAt: (index: number) => Ending;
  try {
    const value = await createInvoker(handler, around ? [around] : [])(jobs, {});
    endingAt = (index) => ({
      value: handler.options.batch ? (value as unknown[] | undefined)?.[index] : value,
    });
  } catch (error) {
    endingAt = () => ({ error });
  }
  const runs = records.map((record, index) =>
    end(record, jobs[index] as TestJob, endingAt(index), handler, setting),
  );
  setting.changed();
  return runs;
}

function begin(record: RecordedJob, handler: Handler, setting: RunSetting): TestJob {
  const { id, queue, draft, createdAt, meta, steps, after } = record;
  record.phase = 'running';
  const job = createTestJob<unknown>(JSON.parse(draft.json), {
    ...{ id, queue, createdAt, meta, steps },
    attempt: ++record.attempt,
    maxAttempts: draft.options?.max_attempts ?? handler.options.maxAttempts,
    group: record.group ?? undefined,
    orderingKey: record.orderingKey ?? undefined,
    manager: setting.manager,
    inputs: after && Object.fromEntries([...after].map(([name, { result }]) => [name, result])),
  });
  job.progress = (value) => {
    record.progress = throughJson(value, 'The progress');
    setting.changed();
  };
  return job;
}

function end(
  record: RecordedJob,
  { recorded, maxAttempts }: TestJob,
  ending: Ending,
  handler: Handler,
  { settings, logger }: RunSetting,
): JobRun {
  const { id, queue } = record;
  const { completion, snoozedMs } = recorded;
  const failure = recorded.failure ?? ('error' in ending ? ending : undefined);
  const waitAgain = (ms: number): void => {
    record.phase = undefined;
    record.runAt = new Date(Date.now() + ms);
  };
  record.steps = recorded.steps;

  if (!completion && failure) {
    const error = errorRecord(failure.error);
    record.error = error.message;
    const isDead = record.attempt >= maxAttempts || error.code === 'PERMANENT_FAILURE';
    if (isDead) record.phase = 'dead';
    else waitAgain(retryDelay(handler, record.attempt, failure.error, logger));
    logger.error(`Job ${id} of "${queue}" failed: ${error.message}`, error.stack);
    return { id, queue, outcome: isDead ? 'dead' : 'retried', error };
  }
  if (!completion && snoozedMs !== undefined) {
    record.attempt--;
    waitAgain(snoozedMs);
    return { id, queue, outcome: 'snoozed' };
  }

  record.phase = 'completed';
  record.error = undefined;
  try {
    const value = completion ? completion.result : (ending as { value: unknown }).value;
    record.result = throughJson(value, 'Its result', settings.maxPayloadBytes);
  } catch (error) {
    record.error = messageOf(error);
    logger.error(`Job ${id} of "${queue}" completed. ${record.error}`);
  }
  return { id, queue, outcome: 'completed', result: record.result };
}
