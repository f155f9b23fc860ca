import { startCluster } from '../cluster.js';

/** Starts what all test files share. It goes when this process does. */
export async function shareServers(): Promise<void> {
  process.env.TEST_SERVER_URL = process.env.DATABASE_URL || (await startCluster()).url;
}
