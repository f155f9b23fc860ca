// Writes the whole current schema as one file.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cleanUp, createDatabase, ROOT, startCluster } from '../../test/support/index.js';
import { SCHEMA_FILE, schemaText } from './schema-text.js';

try {
  const url = process.env.DATABASE_URL;
  const db = await createDatabase(url ? { url } : await startCluster());
  writeFileSync(join(ROOT, SCHEMA_FILE), await schemaText(db));
} finally {
  await cleanUp();
}
