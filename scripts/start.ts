// `npm start`: the sample shop, until Ctrl-C.
import { BUILT } from '../sample-app/test/shop.js';
import { disposable, startProcess } from '../test/support/index.js';
import { withDatabase } from './with-database.js';

await withDatabase(async (db) => {
  const env = { DATABASE_URL: db.url, TRAFFIC: process.env.TRAFFIC ?? 'true' };
  const shop = startProcess(BUILT, { env, inheritOutput: true });
  // Let it drain before its database goes.
  disposable(() => shop.kill('SIGTERM'));

  const url = `http://127.0.0.1:${process.env.PORT ?? 3000}`;
  // Whatever answers on the port could be another program, so the shop itself has to say.
  await shop.until(() => shop.messages.includes('ready'), { timeout: 60_000 });
  const database = Object.assign(new URL(db.url), { password: '' }).href;
  console.log(`\nThe shop is at ${url}\nIts dashboard is at ${url}/dashboard`);
  console.log(`Its database, until you press Ctrl-C, is ${database}\n`);
  process.exitCode = (await shop.exited).code ?? 0;
});
