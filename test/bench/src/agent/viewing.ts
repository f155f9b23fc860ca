import { setTimeout as sleep } from 'node:timers/promises';
import { pageReads } from '../../../support/dashboard-requests.js';
import { timed } from '../measure.js';
import { QUEUE, type Setup } from '../sides/side.js';

type Read = (call: string, input?: object) => Promise<void>;

/** The requests that an open overview repeats. */
const OVERVIEW: [call: string, input: object, everyMs: number][] = [
  ['queues', {}, 2000],
  ['history', { range: '10m' }, 3000],
  ['activity', {}, 5000],
];

/** The operations of a process that serves the dashboard, and asks it what a browser would. */
export function viewing(setup: Setup) {
  async function serve(): Promise<{ read: Read; close(): Promise<void> }> {
    const { NestFactory } = await import('@nestjs/core');
    const { PgQueueDashboardModule } = await import('nestjs-pg-queue/dashboard');
    const { rootModule } = await import('../sides/ours.js');
    const imports = [PgQueueDashboardModule.forRoot({ path: 'queues', authorize: () => true })];
    const app = await NestFactory.create(rootModule(setup, { imports }), { logger: ['error'] });
    await app.listen(0, '127.0.0.1');
    const page = `${await app.getUrl()}/queues`;
    await (await fetch(page)).text();

    const read: Read = async (call, input = {}) => {
      const query = new URLSearchParams({ call, input: JSON.stringify(input) }).toString();
      const response = await fetch(`${page}?${query}`, { headers: { 'x-pg-queue': '1' } });
      const body = await response.text();
      if (!response.ok) throw new Error(`The dashboard refused ${call}: ${body}`);
    };
    return { read, close: () => app.close() };
  }

  return {
    /** The slowest request, each on its first call, when nothing is cached. */
    async dashboardMs(): Promise<number> {
      const dashboard = await serve();
      let slowest = 0;
      for (const [call, input] of pageReads(QUEUE, 'a group', 'a tag')) {
        slowest = Math.max(slowest, await timed(() => dashboard.read(call, input)));
      }
      await dashboard.close();
      return slowest;
    },

    /** Keeps the overview open until the process ends. */
    async openOverview(): Promise<void> {
      const { read } = await serve();
      for (const [call, input, everyMs] of OVERVIEW) {
        void (async () => {
          for (;;) await sleep(everyMs).then(() => read(call, input));
        })();
      }
    },
  };
}
