// `npm run demo`: a tour of the sample shop on two processes. Each scene checks what it shows.
import { BUILT, Shop } from '../../sample-app/test/shop.js';
import { withDatabase } from '../with-database.js';
import { drain } from './drain.js';
import { heading, say } from './output.js';
import { failingJob, flagChange, health, transactions, workflow } from './scenes.js';

await withDatabase(async (db) => {
  heading('Two processes of the sample shop, on one Postgres');
  const start = (): Promise<Shop> =>
    Shop.start(BUILT, { DATABASE_URL: db.url, CARRIER_TIMEOUT_SECONDS: '5' });
  const shops = await Promise.all([start(), start()]);
  for (const shop of shops) say(`process ${shop.process.pid} at ${shop.url}`);

  for (const scene of [transactions, workflow, failingJob, flagChange, health, drain]) {
    await scene({ db, shops });
  }

  await Promise.all(shops.map((shop) => shop.process.kill('SIGTERM')));
  heading('Done. `npm start` serves the shop; its code is in sample-app/src.');
});
