import { MIGRATION_FILES } from '../../packages/queue/src/store/schema/migration-files.js';
import { REVISION } from '../../packages/queue/src/store/schema/revision.js';
import { migrationScript } from '../../packages/queue/src/store/schema/migration-script.js';
import { createDatabase } from '../support/index.js';
import { describeSchema } from './catalog.js';
import {
  LATEST_RELEASE,
  readReleased,
  releasedPaths,
  RELEASES,
  startReleasedPod,
} from './released.js';

const folderOf = (name: string) => name.slice(0, 3);

test.each(RELEASES)(
  'no file of the migrations of format $format has changed, come or gone',
  (release) => {
    const released = releasedPaths(release, /\/migrations\/\d{3}\//).map((path) => ({
      name: path.split('/migrations/')[1],
      sql: readReleased(release, path),
    }));
    const last = folderOf(released.at(-1).name);
    expect(MIGRATION_FILES.filter(({ name }) => folderOf(name) <= last)).toEqual(released);
  },
);

test('REVISION is above the released one if any SQL differs', async () => {
  const [released, current] = await Promise.all([createDatabase(), createDatabase()]);
  await (await startReleasedPod(LATEST_RELEASE, released)).close();
  await current.query(migrationScript('pgqueue'));
  const stateOf = async (db) => [
    await db.query('select migrations from pgqueue.installed'),
    await describeSchema(db),
  ];
  const differs =
    JSON.stringify(await stateOf(released)) !== JSON.stringify(await stateOf(current));
  const [{ revision }] = await released.query('select revision from pgqueue.installed');
  expect(REVISION).toBeGreaterThanOrEqual(differs ? revision + 1 : revision);
});
