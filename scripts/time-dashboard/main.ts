// `npm run ts -- scripts/time-dashboard/main.ts [millions]`: times the dashboard's reads among many jobs.
import { readSource } from '../../test/support/index.js';
import { startApp } from '../../test/support/nest-app.js';
import { withDatabase } from '../with-database.js';
import { timeReads } from './time-reads.js';

const millions = Number(process.argv[2] ?? 10);

await withDatabase(async (db) => {
  // A boot installs the schema.
  await (await startApp(db)).close();
  for (let made = 1; made <= millions; made++) {
    await db.query(readSource('scripts/time-dashboard/million.sql'));
    console.log(`${made} million jobs`);
  }
  await db.query('vacuum analyze');
  await timeReads(db);
});
