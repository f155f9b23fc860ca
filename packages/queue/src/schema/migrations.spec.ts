import { createHash } from 'node:crypto';
import { MIGRATIONS } from './sql-source.js';

// A database that has run a migration never runs it again. Change tables in a new numbered folder.
const RELEASED = ['bd1ba4714d1be676'];

test('no released migration has been edited', () => {
  const hashes = MIGRATIONS.map((sql) =>
    createHash('sha256').update(sql).digest('hex').slice(0, 16),
  );
  expect(hashes.slice(0, RELEASED.length)).toEqual(RELEASED);
});
