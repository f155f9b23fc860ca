import pg from 'pg';
import { createDatabase, until } from '../../test/support/index.js';
import { fromSource, Shop } from './shop.js';

const db = await createDatabase();
const start = (WORKERS) => Shop.start(fromSource(), { DATABASE_URL: db.directUrl, WORKERS });
const [api, worker] = await Promise.all([start('false'), start('true')]);
const HEADER = 'sku,name,price,quantity\n';

test('a file with a bad row is refused whole', async () => {
  const upload = api.post('/imports', `${HEADER}A,Cup,1,1\nB,Pot,free,1\n`);
  await expect(upload).rejects.toThrow(/400.*Row 3: price/);
  expect(await db.query("SELECT FROM pgqueue.jobs WHERE queue = 'import-delivery'")).toEqual([]);
  await expect(api.get('/imports/999999/progress')).rejects.toThrow('404');
});

test('an import that is killed halfway goes on elsewhere, and adds each row once', async () => {
  // The last row's product is locked, which holds the import in its third step.
  const blocker = new pg.Client(db.directUrl);
  await blocker.connect();
  await blocker.query("BEGIN; SELECT FROM products WHERE sku = 'MUG' FOR UPDATE");
  const rows = Array.from({ length: 1200 }, (_, n) => `P-${n},Part ${n},1.50,7\n`);
  const { id } = await api.post('/imports', `${HEADER}${rows.join('')}MUG,Mug,13,5\n`);
  const { received, ended } = await api.events(`/imports/${id}/progress`);
  const stock = () =>
    db.query("SELECT stock, count(*)::int FROM products WHERE sku LIKE 'P-%' GROUP BY stock");

  await until(() => received.some(({ progress }) => progress?.done === 1000));
  expect(await stock()).toEqual([{ stock: 7, count: 1000 }]);
  await worker.process.kill();
  await blocker.end();

  await start('true');
  await ended;
  expect(received.at(-1)).toMatchObject({ state: 'completed' });
  expect(await stock()).toEqual([{ stock: 7, count: 1200 }]);
  expect(await api.get('/products?search=mug')).toContainEqual({
    sku: 'MUG',
    name: 'Mug',
    priceCents: 1300,
    stock: 105,
  });
  expect(await api.get('/imports')).toMatchObject([{ id, total: 1201, done: 1201 }]);
});
