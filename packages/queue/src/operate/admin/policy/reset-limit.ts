import { oneOf, shape } from '@pg-queue/common';
import { jobKey, LIMIT_RULES } from '../../../model/limits.js';
import { queueName } from '../../../model/queue-definition.js';
import type { QueueDatabase } from '../../../store/calls/queue-database.js';
import { awaitClaims, setPolicy } from './calls.js';

const RULES = { queue: queueName, group: jobKey, limit: oneOf(Object.keys(LIMIT_RULES)) };

/** Forgets one override of a queue or group, and leaves its others. */
export async function resetLimit(database: QueueDatabase, given: unknown): Promise<void> {
  const { queue, group = '', limit } = shape(RULES, ['queue', 'limit'])(given, 'resetLimit');
  await database.call(setPolicy, { queue, group, change: { forget: limit } });
  await database.call(awaitClaims, {});
}
