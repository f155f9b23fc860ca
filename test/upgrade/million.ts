// Upgrades a released database that has a million waiting jobs, while an old pod enqueues, and
// fails if any enqueue waited over a second. Run it with `npm run ts -- test/upgrade/million.ts`.
import { migrate } from '@pg-queue/queue';
import { connect, insertJobs } from '../integration/maintenance-harness.js';
import { cleanUp, createDatabase, startCluster } from '../support/index.js';
import { LATEST_RELEASE, type Load, startReleasedPod } from './released.js';

try {
  const db = await createDatabase(await startCluster());
  const old = await startReleasedPod(LATEST_RELEASE, db);
  await db.query(insertJobs(1_000_000));
  await old.call('load.start');
  const startedAt = performance.now();
  await migrate(connect(db.url).database);
  const upgradeMs = performance.now() - startedAt;
  const { ids, errors, longestMs } = await old.call<Load>('load.stop');
  console.log(
    `The upgrade took ${Math.round(upgradeMs)} ms. Of ${ids.length + errors.length} enqueues, ` +
      `${errors.length} failed, and the slowest took ${Math.round(longestMs)} ms.`,
  );
  if (errors.length > 0 || longestMs > 1000) process.exitCode = 1;
} finally {
  await cleanUp();
}
