import { PgQueueError, type StandardSchemaV1 } from '@pg-queue/common';
import type { AppMethods } from '../../model/app-methods.js';
import { isEncoded, undecodable } from '../../model/codec.js';
import { handlerSettings } from '../../model/handler-options.js';
import type { Handler } from '../../model/handler.js';
import type { Core, Discovered, Feature } from '../../run/feature.js';
import type { StoredValues } from '../../store/codec/stored-values.js';
import { setDeathListener } from '../admin/actions/calls.js';
import { type DescribedJob, jobDetails } from '../admin/search/job-record.js';
import { DEATH_LISTENERS } from './on-job-dead.decorator.js';

const NO_REPORT = 'It is not the report of a death. Only the death of a job may enqueue one here';

function isReport(payload: unknown): payload is DescribedJob {
  const { job, log, blockedBy } = (payload ?? {}) as Partial<DescribedJob>;
  return [job?.errors, log, blockedBy].every(Array.isArray);
}

/** Turns the payload that deaths_on_end stored into what `getJob` would have given. */
const deadJob = (values: StoredValues): StandardSchemaV1 => ({
  '~standard': {
    version: 1,
    vendor: 'nestjs-pg-queue',
    validate: (stored) => {
      if (!isReport(stored)) return { issues: [{ message: NO_REPORT }] };
      const value = jobDetails(values.decodeWithin(stored, 'The dead job'));
      if (value?.errors.some(({ message }) => isEncoded(message)))
        throw undecodable("The dead job's error");
      return { value };
    },
  },
});

/** Methods that run when a job dies. */
export class DeathsFeature implements Feature {
  constructor(private readonly core: Core) {}

  async discover(methods: AppMethods): Promise<Discovered> {
    const { database, settings } = this.core;
    const found = methods.find(DEATH_LISTENERS);
    const labels = new Map<string, string>();
    const handlers = found.map(({ entry: { queue, deathsOf, options }, label, call }): Handler => {
      if (labels.has(queue)) {
        throw new PgQueueError(
          'DUPLICATE_HANDLER',
          `${labels.get(queue)} and ${label} both have @OnJobDead("${deathsOf}"). Give each its own name option.`,
        );
      }
      labels.set(queue, label);
      return {
        queue,
        label,
        own: options,
        schema: deadJob(database.values),
        options: handlerSettings(queue, options, settings),
        workedWith: deathsOf,
        handle: call,
      };
    });
    // This is no declaration, since it must outlast the process and hold whatever its `workers` are.
    for (const { entry } of found) {
      await database.call(setDeathListener, { queue: entry.queue, deathsOf: entry.deathsOf });
    }
    return { handlers };
  }
}
