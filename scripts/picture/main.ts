// `npm run ts -- scripts/picture/main.ts`: draws docs/dashboard.png, the overview of a made-up shop.
import { join } from 'node:path';
import { PgQueueDashboardModule } from 'nestjs-pg-queue/dashboard';
import { startBrowser } from '../../test/browser/browser.js';
import { startDashboards } from '../../test/support/dashboard-app.js';
import { ROOT } from '../../test/support/index.js';
import { withDatabase } from '../with-database.js';
import { fillShop, HANDLERS } from './made-up-shop.js';

await withDatabase(async (db) => {
  const dashboard = PgQueueDashboardModule.forRoot({ authorize: () => true });
  const shop = await startDashboards(db, [dashboard], { providers: HANDLERS });
  await fillShop(db, shop);

  const browser = await startBrowser();
  const viewport = { width: 1400, height: 860 };
  const page = await browser.newPage({ viewport, deviceScaleFactor: 1.5 });
  await page.goto(`${shop.origin}/queues`);
  for (const drawn of ['.plot canvas', '.activity small'])
    await page.locator(drawn).first().waitFor();
  await page.screenshot({ path: join(ROOT, 'docs/dashboard.png') });
});
