import { PgQueueDashboardModule } from 'nestjs-pg-queue/dashboard';
import { callDashboard, startDashboards } from '../../test/support/dashboard-app.js';
import { pageReads } from '../../test/support/dashboard-requests.js';

const ROUNDS = ['first', 'second', 'third'];

/** Prints the milliseconds of each read. Each round has a dashboard of its own, so no answer is cached. */
export async function timeReads(db: { url: string; directUrl: string }): Promise<void> {
  const dashboards = ROUNDS.map((path) =>
    PgQueueDashboardModule.forRoot({ path, authorize: () => true }),
  );
  const { origin } = await startDashboards(db, dashboards);
  const table: Record<string, Record<string, number>> = {};
  for (const round of ROUNDS) {
    for (const [call, input] of pageReads('webhook', 'tenant-4000', 'batch-10')) {
      const startedAt = performance.now();
      const { status, text } = await callDashboard(`${origin}/${round}`, `GET ${call}`, input);
      if (status !== 200) throw new Error(`The dashboard refused ${call}: ${text}`);
      const name = [call, ...Object.values(input ?? {}).map(String)].join(' ');
      (table[name] ??= {})[round] = Math.round(performance.now() - startedAt);
    }
  }
  console.table(table);
}
