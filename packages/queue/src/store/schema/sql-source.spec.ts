import { INDEX_FILES, INDEXES, MIGRATION_FILES, TABLE_FILES } from './migration-files.js';
import { migrationScript } from './migration-script.js';
import { SQL_FILES } from './sql.generated.js';

const withoutComments = (sql: string) => sql.replace(/--.*/g, '');
const filesWith = (pattern: RegExp) =>
  Object.keys(SQL_FILES).filter((path) => pattern.test(withoutComments(SQL_FILES[path])));

test('all SQL is ASCII, which a database of any encoding accepts', () => {
  expect(migrationScript('pgqueue').match(/.*[^\n -~].*/g)).toBeNull();
});

test('no SQL calls md5(), which fails in FIPS mode, but for an index that is dropped while empty', () => {
  expect(filesWith(/\bmd5\s*\(/i)).toEqual([expect.stringMatching(/migrations\/001\/lease.sql$/)]);
  expect(INDEXES.filter(({ sql }) => sql.includes('md5'))).toEqual([]);
});

test('the migrator understands every statement that makes a table, index or sequence', () => {
  const making = MIGRATION_FILES.flatMap(
    ({ sql }) =>
      withoutComments(sql).match(/.*\bcreate\s+(unique\s+)?(table|index|sequence).*/gi) ?? [],
  );
  const understood =
    /^create ((table|sequence) (if not exists )?pgqueue\.\w+|(unique )?index (if not exists )?\w+( on pgqueue\.|$))/;
  expect(making.filter((line) => !understood.test(line))).toEqual([]);
});

test('an index file holds only indexes, and none on a partitioned table', () => {
  const statements = INDEX_FILES.flatMap(({ sql }) => withoutComments(sql).split(';'));
  const isIndex = /^\s*(create (unique )?index \w+\s+on pgqueue\.(?!ended_job\b)|$)/;
  expect(statements.filter((statement) => !isIndex.test(statement))).toEqual([]);
});

test('an index on a table that may be large is in an index file', () => {
  const large =
    /\bindex\b[^;]*\son pgqueue\.(\w*job|archive_batch|step|flow\w*|throttle|schedule)\b/;
  const blocking = TABLE_FILES.filter(
    ({ name, sql }) => !name.startsWith('001/') && large.test(withoutComments(sql)),
  );
  expect(blocking.map(({ name }) => name)).toEqual([]);
});
