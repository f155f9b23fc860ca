import {
  callback,
  type Duration,
  duration,
  type Executor,
  flag,
  hasCode,
  parseOptions,
  PgQueueError,
  text,
} from '../../../common/src/index.js';
import type { Attempt } from '../job/attempt.js';
import { assertActive, type JobServices } from '../job/job-services.js';
import { PermanentError } from '../job/permanent-error.js';

/** A row of load-step.sql. */
interface StoredStep {
  json: string | null;
  sleepMs: number | null;
}

const MOST_STEPS = 100_000;
const stepName = text(500, 'INVALID_NAME');

const parse = (json: string | null): unknown => (json === null ? undefined : JSON.parse(json));

/** The durable steps of one attempt. */
export class Steps {
  /** A name used twice would silently skip its second step, as in a loop with a fixed name. */
  private readonly names = new Set<string>();
  /** A failed save may still have committed. */
  private mayHaveStored: boolean;

  constructor(
    private readonly attempt: Attempt,
    private readonly services: JobServices,
  ) {
    this.mayHaveStored = attempt.hasSteps;
  }

  async run<T>(
    name: string,
    work: (manager: never) => T | Promise<T>,
    options?: object,
  ): Promise<T> {
    const { transaction } = parseOptions(options, { transaction: flag }, 'job.step');
    callback()(work, 'The second argument of job.step');
    this.reserve(name);
    const runAndSave = async (manager?: unknown, sql?: Executor): Promise<string | null> => {
      const json = this.encode(await work(manager as never), name);
      await this.services.writeAsOwner(this.attempt, 'save_step', [name, json, null], sql);
      return json;
    };

    try {
      const stored = await this.load(name);
      if (stored) return parse(stored.json) as T;
      // Parsed again, so that the first run sees the same value as a retry.
      return parse(await (transaction ? this.services.transact(runAndSave) : runAndSave())) as T;
    } catch (error) {
      this.names.delete(name);
      this.mayHaveStored = true;
      throw error;
    }
  }

  async sleep(name: string, wait: Duration): Promise<void> {
    let leftMs = duration()(wait, 'The duration of job.sleep');
    this.reserve(name);
    const stored = await this.load(name);
    if (stored) leftMs = stored.sleepMs ?? 0;
    else await this.services.writeAsOwner(this.attempt, 'save_step', [name, null, leftMs]);
    if (leftMs <= 0) return;
    this.attempt.sleepMs = Math.min(leftMs, this.attempt.sleepMs ?? leftMs);
    throw suspended();
  }

  private reserve(name: string): void {
    stepName(name, 'A step name');
    assertActive(this.attempt);
    if (this.attempt.sleepMs !== undefined) throw suspended();
    if (this.names.has(name)) {
      throw new PgQueueError(
        'INVALID_NAME',
        `The step name "${name}" is used twice. Give each step its own.`,
      );
    }
    if (this.names.size >= MOST_STEPS) {
      throw new PermanentError(
        `The step "${name}" is past the limit of ${MOST_STEPS} steps in a job.`,
      );
    }
    this.names.add(name);
  }

  private async load(name: string): Promise<StoredStep | null> {
    if (!this.mayHaveStored) return null;
    return this.services.database.call('load_step', [this.attempt.id, name]);
  }

  /** Each retry would repeat the step's effects and fail the same way, so this ends the job. */
  private encode(value: unknown, name: string): string | null {
    try {
      return this.services.encodeResult(value, `The result of the step "${name}"`);
    } catch (error) {
      throw hasCode(error, 'INVALID_RESULT') ? new PermanentError(error.message) : error;
    }
  }
}

function suspended(): PgQueueError {
  return new PgQueueError('JOB_SUSPENDED', 'The job is sleeping. Let this error end the handler.');
}
