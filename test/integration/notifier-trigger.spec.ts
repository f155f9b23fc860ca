import { notifyTrigger } from '@pg-queue/notifier';
import { createDatabase, until } from '../support/index.js';
import { record, startNotifier } from './notifier-harness.js';

const db = await createDatabase();

describe('notifyTrigger', () => {
  test('sends the old and new keys, and an empty payload where no key will do', async () => {
    const channel = `it's $body$ \\`;
    const { up, down } = notifyTrigger({ table: 'My App.Fl"ags', channel, keyColumn: 'changed' });
    const table = '"My App"."Fl""ags"';
    await db.query(`CREATE SCHEMA "My App"; CREATE TABLE ${table} (changed text); ${up} ${up}`);
    const { notifier } = await startNotifier(db);
    const { first } = await record(notifier, channel);
    for (const sql of [
      `INSERT INTO ${table} VALUES ('a')`,
      `UPDATE ${table} SET changed = 'a'`,
      `UPDATE ${table} SET changed = 'b'`,
      `DELETE FROM ${table}`,
      `INSERT INTO ${table} VALUES (NULL)`,
      `INSERT INTO ${table} VALUES (repeat('x', 8000))`,
      `INSERT INTO ${table} VALUES (chr(1) || 'pgq:0123456789abcdef:1/1:other')`,
      `TRUNCATE ${table}`,
      `${down} INSERT INTO ${table} VALUES ('unheard')`,
    ]) {
      await db.query(sql);
    }
    await notifier.notify(channel, 'end');
    expect(await first(10)).toEqual(['a', 'a', 'a', 'b', 'b', '', '', '', '', 'end']);
  });

  test('without a key column it sends one empty payload a statement', async () => {
    const { up } = notifyTrigger({ table: 'plans', channel: 'plans' });
    await db.query(`CREATE TABLE plans (id int); ${up}`);
    const { notifier } = await startNotifier(db);
    const { first } = await record(notifier, 'plans');
    await db.query('INSERT INTO plans VALUES (1), (2)');
    await notifier.notify('plans', 'end');
    expect(await first(2)).toEqual(['', 'end']);
  });

  test('two key columns of a table can share a channel, and are removed apart', async () => {
    const [byId, byEmail] = ['id', 'email'].map((keyColumn) =>
      notifyTrigger({ table: 'users', channel: 'users', keyColumn }),
    );
    await db.query(`CREATE TABLE users (id int, email text); ${byId.up} ${byEmail.up}`);
    const { notifier } = await startNotifier(db);
    const { seen } = await record(notifier, 'users');
    await db.query("INSERT INTO users VALUES (1, 'a')");
    await db.query(`${byEmail.down} INSERT INTO users VALUES (2, 'b')`);
    await notifier.notify('users', 'end');
    await until(() => seen.includes('end'));
    expect(seen.sort()).toEqual(['1', '2', 'a', 'end']);
  });

  test('writes go on, and drop every key, once the key column is renamed or dropped', async () => {
    const { up } = notifyTrigger({ table: 'tags', channel: 'tags', keyColumn: 'name' });
    await db.query(`CREATE TABLE tags (id int, name text); ${up}`);
    const { notifier } = await startNotifier(db);
    const { first } = await record(notifier, 'tags');
    await db.query(`INSERT INTO tags VALUES (1, 'a');
      ALTER TABLE tags RENAME name TO label; INSERT INTO tags VALUES (2, 'b')`);
    await db.query('ALTER TABLE tags DROP label; DELETE FROM tags');
    expect(await first(3)).toEqual(['a', '', '']);
  });

  test('a wrong column fails the migration, and a wrong option the call', async () => {
    await db.query('CREATE TABLE prices (id int)');
    const { up } = notifyTrigger({ table: 'prices', channel: 'prices', keyColumn: 'sku' });
    await expect(db.query(up)).rejects.toThrow('"sku" does not exist');
    expect(() => notifyTrigger({ table: 'a.b.c', channel: 'c' })).toThrow('schema.table');
    expect(() => notifyTrigger({ table: 'a' })).toThrow('channel');
  });
});
