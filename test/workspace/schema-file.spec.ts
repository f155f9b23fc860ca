import { SCHEMA_FILE, schemaText } from '../../scripts/schema/schema-text.js';
import { createDatabase, readSource } from '../support/index.js';

test(`${SCHEMA_FILE} is current; if not, run "npm run ts -- scripts/schema/main.ts"`, async () => {
  expect(readSource(SCHEMA_FILE)).toBe(await schemaText(await createDatabase()));
});
