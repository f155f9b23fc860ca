import { setTimeout as sleep } from 'node:timers/promises';
import { PgQueueError } from '../../../common/src/index.js';
import { isLockTimeout, sqlStateOf } from '../database/database-errors.js';
import type { QueueDatabase } from '../database/queue-database.js';
import { migrationScript, REVISION } from './migration-script.js';
import { ROUTINES_CHECKSUM } from './sql-source.js';

interface Installed {
  revision: number;
  oldest_supported_revision: number;
  checksum: string;
  replaced_checksums: string[];
}

const MIGRATION_TIMEOUT_MS = 10 * 60_000;
const UNDEFINED_TABLE = '42P01';

// A migration that waits for a table makes every enqueue wait behind it, so it gives way and retries.
const TRANSACTION_SETTINGS = `
set transaction isolation level read committed;
set local lock_timeout = '500ms';
set local statement_timeout = ${MIGRATION_TIMEOUT_MS};
set local client_min_messages = warning;`;

/** Installs or upgrades the schema. Safe to call from many processes at once. Says if it was behind. */
export async function migrate(database: QueueDatabase): Promise<boolean> {
  const installed = await readInstalled(database);
  if (installed && isOursOrNewer(installed)) {
    assertSupported(database, installed);
    return false;
  }

  // Statements sent together are one transaction, which never idles and suits any pooler.
  const script = TRANSACTION_SETTINGS + migrationScript(database.schema);
  const giveUpAt = performance.now() + MIGRATION_TIMEOUT_MS;
  for (;;) {
    try {
      await database.pool.query(script, [], { timeoutMs: MIGRATION_TIMEOUT_MS });
      await checkSchema(database);
      return true;
    } catch (error) {
      if (!isLockTimeout(error) || performance.now() > giveUpAt) throw error;
      await sleep(100 + Math.random() * 400);
    }
  }
}

/** Fails, saying what to run, unless this code can work on the schema as it is. */
export async function checkSchema(database: QueueDatabase): Promise<void> {
  const installed = await readInstalled(database);
  if (installed && isOursOrNewer(installed)) return assertSupported(database, installed);
  throw new PgQueueError(
    'SCHEMA_MISMATCH',
    `The queue schema "${database.schema}" ${shortfallOf(installed)}. ` +
      `Run "npx pg-queue migrate --schema ${database.schema}", or set the option migrate: true.`,
  );
}

/** Of two builds of one revision, the one that was installed later counts as newer. */
function isOursOrNewer({ revision, checksum, replaced_checksums }: Installed): boolean {
  if (revision !== REVISION) return revision > REVISION;
  return checksum === ROUTINES_CHECKSUM || replaced_checksums.includes(ROUTINES_CHECKSUM);
}

function shortfallOf(installed: Installed | null): string {
  if (installed?.revision === REVISION) return 'has the functions of another build';
  const found = installed ? `is at revision ${installed.revision}` : 'is not installed';
  return `${found}, and this version needs revision ${REVISION}`;
}

function assertSupported(database: QueueDatabase, installed: Installed): void {
  if (installed.oldest_supported_revision <= REVISION) return;
  throw new PgQueueError(
    'SCHEMA_MISMATCH',
    `The queue schema "${database.schema}" is at revision ${installed.revision}, too new for this ` +
      `version (revision ${REVISION}). Upgrade nestjs-pg-queue.`,
  );
}

async function readInstalled({ pool, schema }: QueueDatabase): Promise<Installed | null> {
  try {
    const row = await pool.query(`select to_json(installed) from "${schema}".installed`);
    return JSON.parse(row ?? 'null') as Installed | null;
  } catch (error) {
    if (sqlStateOf(error) === UNDEFINED_TABLE) return null;
    throw error;
  }
}
