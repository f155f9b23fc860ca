import { createDatabase, query, startPooler } from './index.js';

const db = await createDatabase();

test('the pooler lends one backend to several clients', async () => {
  const { url } = await startPooler(db.directUrl, { default_pool_size: 1 });
  const backend = 'SELECT pg_backend_pid()';
  expect(await query(url, backend)).toEqual(await query(url, backend));
});
