import { migrationScript } from '../../../packages/queue/src/store/schema/migration-script.js';
import { startCluster } from '../cluster.js';
import { createDatabase } from '../database.js';
import { startPooler } from '../pooler.js';
import { createModuleFolder } from '../scratch.js';

/** Starts what all test files share, and tells them through the environment. */
export async function shareServers(): Promise<void> {
  const url = process.env.DATABASE_URL || (await startCluster()).url;
  process.env.TEST_SERVER_URL = url;
  const template = await createDatabase();
  await template.query(migrationScript('pgqueue'));
  process.env.TEST_TEMPLATE = template.name;
  process.env.TEST_BUNDLES = createModuleFolder();
  if (process.env.TEST_POOLER) process.env.TEST_POOLER_URL = (await startPooler(url)).url;
}
