import { parseJson, type SqlValue } from '../../../common/src/index.js';
import type { QueueDatabase } from '../database/queue-database.js';

/** `database.call` for a reply that holds users' JSON, whose large numbers keep every digit. */
export async function readExactly<T>(
  database: QueueDatabase,
  name: string,
  values: readonly SqlValue[],
): Promise<T> {
  return parseJson((await database.callForText(name, values)) ?? 'null') as T;
}
