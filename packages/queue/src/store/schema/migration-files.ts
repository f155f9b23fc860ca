import { SQL_FILES } from './sql.generated.js';

export interface MigrationFile {
  /** Its folder and name, such as `001/job.sql`. */
  name: string;
  sql: string;
}

export interface Index {
  name: string;
  table: string;
  sql: string;
}

/** Every file of every migration, in the order of their names. */
export const MIGRATION_FILES: readonly MigrationFile[] = Object.entries(SQL_FILES).flatMap(
  ([path, sql]) => {
    const name = /\bmigrations\/(\d{3}\/.+)$/.exec(path)?.[1];
    return name ? [{ name, sql }] : [];
  },
);

/** Its indexes are built after the tables have changed, without blocking writes. */
export const INDEX_FILES = MIGRATION_FILES.filter(({ name }) => name.endsWith('.index.sql'));

/** These run as the functions are replaced, since the functions before still need what they drop. */
export const DROP_FILES = MIGRATION_FILES.filter(({ name }) => name.endsWith('.drop.sql'));

/** These run first, while the functions of the revision before still serve. */
export const TABLE_FILES = MIGRATION_FILES.filter(
  (file) => !INDEX_FILES.includes(file) && !DROP_FILES.includes(file),
);

const CREATE_OR_DROP =
  /^(create|drop) (?:unique )?(table|index|sequence) (?:if (?:not )?exists )?(?:pgqueue\.)?(\w+)[^;]*;/gm;

/** The statements that create what is left of a kind once the files have run, by name. */
function created(kind: string, files: readonly MigrationFile[]): Map<string, string> {
  const statements = new Map<string, string>();
  for (const { sql } of files) {
    const code = sql.replace(/--.*/g, '');
    for (const [statement, verb, itsKind, name] of code.matchAll(CREATE_OR_DROP)) {
      if (itsKind !== kind) continue;
      if (verb === 'create') statements.set(name!, statement);
      else statements.delete(name!);
    }
  }
  return statements;
}

export function tablesOf(files: readonly MigrationFile[]): string[] {
  return [...created('table', files).keys(), 'installed'];
}

const inOrder = [...TABLE_FILES, ...INDEX_FILES, ...DROP_FILES];

export const TABLES = tablesOf(inOrder);

export const SEQUENCES = [...created('sequence', inOrder).keys()];

export const INDEXES: readonly Index[] = Array.from(created('index', inOrder), ([name, sql]) => ({
  name,
  table: /\bon pgqueue\.(\w+)/.exec(sql)![1]!,
  sql,
}));
