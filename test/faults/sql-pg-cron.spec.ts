import { existsSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import {
  ensureInstalled,
  ensurePostgres,
  example,
  MissingProgramError,
  psql,
  startCluster,
  until,
} from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

/** Only Debian's own servers have a package of the extension that fits them. */
async function hasPgCron(): Promise<boolean> {
  const bin = realpathSync(await ensurePostgres());
  const major = /^\/usr\/lib\/postgresql\/(\d+)\/bin/.exec(bin)?.[1];
  const find = () =>
    ['pg_cron.so', 'postgresql/pg_cron.so'].find((file) => existsSync(join(bin, '../lib', file)));
  if (!major) return find() !== undefined;
  return ensureInstalled(find, { apt: `postgresql-${major}-cron` }).then(Boolean, (error) => {
    if (error instanceof MissingProgramError) return false;
    throw error;
  });
}

const withPgCron = (await hasPgCron()) ? test : test.skip;

withPgCron('pg_cron enqueues (skipped where this server cannot have the extension)', async () => {
  const cluster = await startCluster({
    settings: { shared_preload_libraries: 'pg_cron', 'cron.use_background_workers': 'on' },
  });
  const { url } = cluster;
  await (await startApp({ url, directUrl: url })).close();
  const [jobId] = await psql(
    url,
    `create extension pg_cron; ${example('sql.md', 'From pg_cron', 'sql')}`,
  );

  // A restart spares the wait for the next whole minute.
  await psql(url, `select cron.alter_job(${jobId}, '@reboot')`);
  await cluster.stop('fast');
  await cluster.start();

  const reports: unknown[] = [];
  const providers = [handler('report', (job: any) => void reports.push(job.payload))];
  await startApp({ url, directUrl: url }, { providers });
  await until(() => reports.length > 0).catch((cause) => {
    throw new Error(cluster.log(), { cause });
  });
  expect(reports).toEqual([{ day: expect.stringMatching(/^\d{4}-\d\d-\d\d$/) }]);
});
