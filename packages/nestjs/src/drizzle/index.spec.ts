import { drizzle } from 'drizzle-orm/node-postgres';
import pg from 'pg';
import { drizzleLayer } from './index.js';

test('a database on one Client is refused, as its transactions would run into each other', () => {
  expect(() => drizzleLayer(drizzle(new pg.Client()))).toThrow('needs a database on a pg Pool');
  expect(drizzleLayer(drizzle(new pg.Pool())).name).toBe('Drizzle');
});
