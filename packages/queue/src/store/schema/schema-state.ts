import type { QueueDatabase } from '../calls/queue-database.js';
import { sqlStateOf } from '../pool/database-errors.js';
import { MigrationScript } from './migration-script.js';

/** How the catalog differs from this build. See read-state.part.sql. */
export interface SchemaState {
  hasTables: boolean;
  revision: number | null;
  /** Why this version can neither work on the schema nor mend it, with advice. */
  refusal: string | null;
  pendingFiles: string[];
  missingIndexes: string[];
  lostRoutines: string[];
  hasOtherRoutines: boolean;
  hasEditedRoutines: boolean;
  hasStaleRow: boolean;
}

const UNDEFINED_TABLE = '42P01';

export async function readState(database: QueueDatabase): Promise<SchemaState> {
  const sql = new MigrationScript(database.schema, 0).readState(await readInstalled(database));
  const state = await database.pool.query(sql);
  return JSON.parse(state!) as SchemaState;
}

/** The row of `installed`, as JSON. */
export async function readInstalled({ pool, schema }: QueueDatabase): Promise<string | null> {
  try {
    return await pool.query(`select to_json(i) from "${schema}".installed i limit 1`);
  } catch (error) {
    if (sqlStateOf(error) === UNDEFINED_TABLE) return null;
    throw error;
  }
}
