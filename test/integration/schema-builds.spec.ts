import { migrationScript } from '../../packages/queue/src/store/schema/migration-script.js';
import { ROUTINES_CHECKSUM } from '../../packages/queue/src/store/schema/sql-source.js';
import { createDatabase } from '../support/index.js';
import { startApp } from '../support/nest-app.js';

const MARK = '-- from the other build';

/** A database, and another build of this revision whose functions all carry a mark. */
async function twoBuilds() {
  const db = await createDatabase();
  const otherScript = migrationScript('pgqueue')
    .replaceAll(ROUTINES_CHECKSUM, 'other')
    .replaceAll('as $$\n', () => `as $$\n${MARK}\n`);
  const source = `select prosrc from pg_proc where proname = 'claim_jobs_for'`;
  return {
    db,
    migrateOther: () => db.query(otherScript),
    boot: async (options = {}) => (await startApp(db, options)).close(),
    installed: async () => ((await db.query(source))[0].prosrc.includes(MARK) ? 'other' : 'ours'),
  };
}

describe('two builds of one revision with different SQL', () => {
  test('a pod of the replaced build restarts without putting its functions back', async () => {
    const { migrateOther, boot, installed } = await twoBuilds();
    await boot();
    await migrateOther();
    expect(await installed()).toBe('other');
    await boot();
    await boot({ migrate: false });
    expect(await installed()).toBe('other');
  });

  test("the replaced build's printed script changes nothing", async () => {
    const { migrateOther, boot, installed } = await twoBuilds();
    await migrateOther();
    await boot();
    await migrateOther();
    expect(await installed()).toBe('ours');
  });

  test('the new build does not start on the old functions with migrate: false', async () => {
    const { migrateOther, boot } = await twoBuilds();
    await migrateOther();
    await expect(boot({ migrate: false })).rejects.toMatchObject({
      code: 'SCHEMA_MISMATCH',
      message: expect.stringMatching(/another build.*pg-queue migrate/),
    });
  });
});
