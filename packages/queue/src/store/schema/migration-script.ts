import pg from 'pg';
import {
  DROP_FILES,
  type Index,
  INDEX_FILES,
  INDEXES,
  type MigrationFile,
  SEQUENCES,
  TABLE_FILES,
  TABLES,
  tablesOf,
} from './migration-files.js';
import { FIRST_FUNCTIONS, FIRST_VIEWS } from './revision-one.js';
import { OLDEST_SUPPORTED_REVISION, REVISION } from './revision.js';
import { FUNCTIONS, inSchema, ROUTINES_CHECKSUM, textArray, VIEWS } from './sql-source.js';
import { SQL_FILES } from './sql.generated.js';

export const MIGRATION_TIMEOUT_MS = 10 * 60_000;

const FIRST_FILES = TABLE_FILES.filter(({ name }) => name.startsWith('001/'));

/** What this build installs, for read-state.part.sql to compare with the catalog. */
const WANTED = JSON.stringify({
  checksum: ROUTINES_CHECKSUM,
  files: [...TABLE_FILES, ...DROP_FILES].map(({ name }) => name),
  tables: TABLES,
  sequences: SEQUENCES,
  indexes: Object.fromEntries(INDEXES.map(({ name, table }) => [name, table])),
  views: VIEWS.map(({ name }) => name),
  firstManifest: {
    revision: 1,
    files: FIRST_FILES.map(({ name }) => name),
    tables: tablesOf(FIRST_FILES),
    views: FIRST_VIEWS,
    functions: Object.fromEntries(FIRST_FUNCTIONS.map((signature) => [signature, null])),
  },
});

/**
 * Builds the migrator's SQL from the parts in `script/`. A step is one statement, and so atomic. It
 * works alone under a lock, does only what the catalog lacks, and leaves a newer schema as it is.
 */
export class MigrationScript {
  /** A step that cannot get a lock starts again for `patienceMs`, and then fails with 55P03. */
  constructor(
    private readonly schema: string,
    private readonly patienceMs: number,
  ) {}

  /** Gives the schema's state, for the row of `installed` as JSON. step.part.sql says why JIT is off. */
  readState(installed: string | null): string {
    const row = installed === null ? 'null' : pg.escapeLiteral(installed);
    return `set local jit = off;\n${this.stateQuery(pg.escapeLiteral(WANTED), row)}`;
  }

  /** Everything in one step, which blocks writes to a table while it builds an index on it. */
  whole(): string {
    return this.step(
      this.stopAutovacuum([...TABLE_FILES, ...DROP_FILES]),
      ...TABLE_FILES.map((file) => this.runFile(file)),
      ...INDEXES.map((index) => this.buildIndex(index, false)),
      ...this.lastParts(),
    );
  }

  tableStep(file: MigrationFile): string {
    return this.step(this.stopAutovacuum([file]), this.runFile(file));
  }

  /** Builds the index if its table is small. Otherwise `concurrentBuild` must follow. */
  indexStep(index: Index): string {
    return this.step(this.buildIndex(index, true));
  }

  concurrentBuild({ sql }: Index): string {
    const concurrent = sql.replace(
      / index (if not exists )?/,
      ' index concurrently if not exists ',
    );
    return inSchema(`${concurrent}\n`, this.schema);
  }

  /** Replaces the functions and views, and drops what only the earlier ones needed. */
  lastStep(): string {
    return this.step(
      this.stopAutovacuum(DROP_FILES),
      ...INDEXES.map((index) => this.buildIndex(index, false)),
      ...this.lastParts(),
    );
  }

  private stateQuery(wanted: string, installed: string): string {
    const functions_in_schema = this.part('functions-in-schema');
    return this.part('read-state', { wanted, installed, functions_in_schema });
  }

  private lastParts(): string[] {
    const views = VIEWS.map(({ name, sql }) => `['${name}', $view$\n${sql}$view$]`);
    return [
      this.part('replace-routines', {
        functions_in_schema: this.part('functions-in-schema'),
        functions: FUNCTIONS,
        views: `array[${views.join(', ')}]`,
      }),
      ...DROP_FILES.map((file) => this.runFile(file)),
      this.part('write-row'),
    ];
  }

  private stopAutovacuum(files: readonly MigrationFile[]): string {
    const isAltered = (table: string): boolean =>
      files.some(({ sql }) => new RegExp(`^alter table pgqueue\\.${table}\\b`, 'm').test(sql));
    return this.part('stop-autovacuum', {
      files: `${textArray(files.map(({ name }) => name))}::text[]`,
      tables: `${textArray(TABLES.filter(isAltered))}::text[]`,
    });
  }

  private runFile(file: MigrationFile): string {
    return this.part('run-file', { ...file });
  }

  private buildIndex(index: Index, concurrently: boolean): string {
    return this.part('build-index', { ...index, concurrently });
  }

  private step(...parts: string[]): string {
    const step = this.part('step', {
      wanted: pg.escapeLiteral(WANTED),
      patience_ms: this.patienceMs,
      read_state: this.stateQuery('$1', '$2'),
      sequences: SEQUENCES.map((name) => `pgqueue.${name}`).join(', '),
      work: parts.join('\n'),
    });
    return inSchema(step, this.schema);
  }

  /** The text of `script/NAME.part.sql`, with each `:placeholder` filled in. */
  private part(name: string, own: Record<string, string | number | boolean> = {}): string {
    const values = new Map(
      Object.entries({
        schema: this.schema,
        revision: REVISION,
        oldest_supported_revision: OLDEST_SUPPORTED_REVISION,
        ...own,
      }),
    );
    const path = Object.keys(SQL_FILES).find((path) => path.endsWith(`/${name}.part.sql`))!;
    return SQL_FILES[path]!.replace(/(?<!:):(\w+)/g, (text, key: string) =>
      String(values.get(key) ?? text),
    );
  }
}

/** One statement that brings a schema from any earlier state to this revision. */
export function migrationScript(schema: string): string {
  return new MigrationScript(schema, MIGRATION_TIMEOUT_MS).whole();
}

/** The same as statements to run one at a time, outside a transaction. None blocks writes for long. */
export function migrationSteps(schema: string): string[] {
  const script = new MigrationScript(schema, MIGRATION_TIMEOUT_MS);
  const added = INDEXES.filter(({ name }) =>
    INDEX_FILES.some(({ sql }) => new RegExp(` ${name}\\s+on `).test(sql)),
  );
  return [
    ...TABLE_FILES.map((file) => script.tableStep(file)),
    ...added.flatMap((index) => [script.indexStep(index), script.concurrentBuild(index)]),
    script.lastStep(),
  ];
}
