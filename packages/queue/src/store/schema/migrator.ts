import { setTimeout as sleep } from 'node:timers/promises';
import { type Logger, Loop, messageOf, PgQueueError } from '@pg-queue/common';
import type { QueueDatabase } from '../calls/queue-database.js';
import { sqlFunction } from '../calls/sql-function.js';
import { isConflict, isLockTimeout, sqlStateOf } from '../pool/database-errors.js';
import { type Index, INDEXES, TABLE_FILES } from './migration-files.js';
import { MIGRATION_TIMEOUT_MS, MigrationScript } from './migration-script.js';
import { REVISION } from './revision.js';

interface MigrateOptions {
  /** Also puts back functions that someone has edited. A boot leaves such a hotfix in place. */
  restoreEdited?: boolean;
}

const catchUpWithRows = sqlFunction('catch_up_with_rows').typed();

const REFUSED_BY_SCRIPT = 'PQ001';
const CANCELLED = '57014';

const TRANSACTION_SETTINGS = `
set transaction isolation level read committed;
set local statement_timeout = ${MIGRATION_TIMEOUT_MS};
set local client_min_messages = warning;`;

/**
 * Installs, upgrades or mends the schema, and says if there was anything to do. Each step commits by
 * itself, so many processes may call this at once, and any of them goes on where another was killed.
 */
export async function migrate(
  database: QueueDatabase,
  { restoreEdited = false }: MigrateOptions = {},
): Promise<boolean> {
  const giveUpAt = performance.now() + MIGRATION_TIMEOUT_MS;
  for (let wasBehind = false; ; wasBehind = true) {
    const state = await usableState(database);
    const isEdited = restoreEdited && state.hasEditedRoutines;
    if (!shortfallOf(state) && !state.hasStaleRow && !isEdited) {
      await catchUp(database);
      return wasBehind;
    }
    if (performance.now() > giveUpAt) {
      throw mismatch(
        database,
        'could not be migrated in ten minutes. End the sessions that hold locks on its tables.',
      );
    }
    try {
      await takeNextStep(database, state);
    } catch (error) {
      if (sqlStateOf(error) === REFUSED_BY_SCRIPT) {
        throw new PgQueueError('SCHEMA_MISMATCH', messageOf(error));
      }
      if (!isLockTimeout(error) && !isConflict(error)) throw error;
      await sleep(100 + Math.random() * 400);
    }
  }
}

/** Fails, saying what to run, unless this code can work on the schema as it is. */
export async function checkSchema(database: QueueDatabase): Promise<void> {
  const shortfall = shortfallOf(await usableState(database));
  if (!shortfall) return catchUp(database);
  throw mismatch(
    database,
    `${shortfall}. Run "npx pg-queue migrate --schema ${database.schema}", ` +
      'or set the option migrate: true.',
  );
}

/** After a copy it reads whole tables, once. */
function catchUp(database: QueueDatabase): Promise<void> {
  return database.call(catchUpWithRows, {}, { timeoutMs: MIGRATION_TIMEOUT_MS });
}

async function takeNextStep(database: QueueDatabase, state: SchemaState): Promise<void> {
  const script = new MigrationScript(database.schema, 0);
  if (!state.hasTables) return runStep(database, script.whole());

  const file = TABLE_FILES.find(({ name }) => state.pendingFiles.includes(name));
  if (file) return runStep(database, script.tableStep(file));

  const index = INDEXES.find(({ name }) => state.missingIndexes.includes(name));
  if (index) return buildIndex(database, script, index);

  return runStep(database, script.lastStep());
}

/** Statements sent together are one transaction, which never idles and suits any pooler. */
async function runStep({ pool }: QueueDatabase, step: string): Promise<void> {
  await pool.query(TRANSACTION_SETTINGS + step, [], { timeoutMs: MIGRATION_TIMEOUT_MS });
}

async function buildIndex(
  database: QueueDatabase,
  script: MigrationScript,
  index: Index,
): Promise<void> {
  await runStep(database, script.indexStep(index));
  if (!(await readState(database)).missingIndexes.includes(index.name)) return;
  try {
    await database.pool.query(script.concurrentBuild(index), [], {
      timeoutMs: MIGRATION_TIMEOUT_MS,
    });
  } catch (error) {
    if (sqlStateOf(error) !== CANCELLED) throw error;
    // A concurrent build allows no "set local", and a session's setting would leak through a pooler.
    throw mismatch(
      database,
      `lacks the index ${index.name}, whose build was cancelled. If the role has a statement_timeout, ` +
        `run "PGOPTIONS='-c statement_timeout=0' npx pg-queue migrate --schema ${database.schema}".`,
    );
  }
}

async function usableState(database: QueueDatabase): Promise<SchemaState> {
  const state = await readState(database);
  if (state.refusal) throw mismatch(database, state.refusal);
  return state;
}

/** What keeps this code from working on the schema, and a migration would mend. */
function shortfallOf(state: SchemaState): string | undefined {
  const needed = `and this version needs revision ${REVISION}`;
  if (!state.hasTables) return `is not installed, ${needed}`;
  if (state.revision! < REVISION) return `is at revision ${state.revision}, ${needed}`;
  if (state.hasOtherRoutines) return 'has the functions of another build';
  const [missing] = [...state.pendingFiles, ...state.missingIndexes, ...state.lostRoutines];
  return missing && `lacks ${missing}`;
}

function mismatch({ schema }: QueueDatabase, problem: string): PgQueueError {
  return new PgQueueError('SCHEMA_MISMATCH', `The queue schema "${schema}" ${problem}`);
}

/** How the catalog differs from this build. See read-state.part.sql. */
interface SchemaState {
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
async function readInstalled({ pool, schema }: QueueDatabase): Promise<string | null> {
  try {
    return await pool.query(`select to_json(i) from "${schema}".installed i limit 1`);
  } catch (error) {
    if (sqlStateOf(error) === UNDEFINED_TABLE) return null;
    throw error;
  }
}

interface RevisionWatchOptions {
  database: QueueDatabase;
  logger: Logger;
  intervalMs: number;
  /** Called once, when a newer version has migrated to a schema that this one must not work on. */
  onUnsupported(): void;
}

/** Watches for an upgrade that leaves this process behind. It is apart from claims, to cost them nothing. */
export function watchRevision(options: RevisionWatchOptions): Loop {
  const { database, logger, intervalMs } = options;
  const loop: Loop = new Loop({
    name: "Checking the schema's revision",
    logger,
    retryMs: intervalMs,
    run: async () => {
      const row = JSON.parse((await readInstalled(database)) ?? '{}') as Record<string, number>;
      if ((row.oldest_supported_revision ?? 0) > REVISION) {
        logger.error(
          `SCHEMA_MISMATCH: The queue schema "${database.schema}" is at revision ${row.revision}, ` +
            `too new for this version (revision ${REVISION}). This process takes no more jobs. ` +
            'Upgrade nestjs-pg-queue.',
        );
        void loop.stop();
        options.onUnsupported();
      }
      return intervalMs;
    },
  });
  return loop;
}
