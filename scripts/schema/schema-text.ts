import { migrationScript } from '@pg-queue/queue';
import { readSource, type TestDatabase } from '../../test/support/index.js';

export const SCHEMA_FILE = 'docs/schema.sql';

const HEADER = `-- Every table as the migrations leave it. This is for reading: "npx pg-queue migrate" installs the schema.
-- Do not edit it. After a change to a migration, run: npm run ts -- scripts/schema/main.ts

`;

/** Installs the schema in an empty database, and gives what SCHEMA_FILE should hold. */
export async function schemaText(db: TestDatabase): Promise<string> {
  await db.query(migrationScript('pgqueue'));
  const [described] = await db.query<{ text: string }>(readSource('scripts/schema/describe.sql'));
  return HEADER + described!.text;
}
