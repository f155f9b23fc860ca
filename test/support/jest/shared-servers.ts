import { startCluster } from '../cluster.js';
import { startPooler } from '../pooler.js';
import { createModuleFolder } from '../scratch.js';

/** Starts what all test files share, and tells them through the environment. */
export async function shareServers(): Promise<void> {
  const url = process.env.DATABASE_URL || (await startCluster()).url;
  process.env.TEST_SERVER_URL = url;
  process.env.TEST_BUNDLES = createModuleFolder();
  if (process.env.TEST_POOLER) process.env.TEST_POOLER_URL = (await startPooler(url)).url;
}
