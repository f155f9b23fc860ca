import { QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

const db = await createDatabase();
const lastValues = async () => {
  const rows = await db.query(
    `select sequencename, last_value::int from pg_sequences where last_value is not null`,
  );
  return Object.fromEntries(rows.map((row) => [row.sequencename, row.last_value]));
};

/** Leaves the rows as logical replication would: with new sequences, and the transaction ids of a busier server. */
const asIfCopied = () =>
  db.query(`
    select setval(oid, 1, false) from pg_class where relkind = 'S';
    update pgqueue.queue_state set next_xid = '999999999999', sweep_at = now() + '1 h';
    update pgqueue.maintainer set marked_xid = 999999999999`);

test.each([true, false])(
  'a boot on copied rows moves the counters on (migrate: %s)',
  async (migrate) => {
    const queue = `copied ${migrate}`;
    const source = await startApp(db, { providers: [handler(queue, (job) => job.log('a line'))] });
    await source.queue.result((await source.queue.enqueue(queue, 0, { group: 'g' })).id);
    await source.queue.enqueue('read', 0);
    await db.query(`select pgqueue.read_jobs('read', '1 h')`);
    await source.queue.enqueue('line', 0, { orderingKey: 'k' });
    const last = await source.queue.enqueue('line', 0, { orderingKey: 'k' });
    await source.queue.sendTo(last.id, 'hello', 1);
    await source.close();
    const before = await lastValues();
    await asIfCopied();

    const copy = await startApp(db, { migrate, providers: [handler(queue, () => 'done')] });
    const after = await lastValues();
    for (const name of ['job_id', 'read_ticket', 'job_log_number_seq', 'declaration_id_seq']) {
      expect([name, after[name]]).toEqual([name, before[name]]);
    }
    const { id } = await copy.queue.enqueue(queue, 1, { group: 'g' });
    expect(Number(id)).toBeGreaterThan(Number(last.id));
    await until(async () => (await copy.app.get(QueueAdmin).getJob(id)).state === 'completed');
    expect(
      await db.query('select from pgqueue.maintainer where marked_xid = 999999999999'),
    ).toEqual([]);

    const identities = await db.query(
      `select table_name, column_name from information_schema.columns where is_identity = 'YES' and table_name <> 'process'`,
    );
    for (const { table_name: table, column_name: column } of identities) {
      const next = `nextval(pg_get_serial_sequence('pgqueue.${table}', '${column}'))`;
      expect(
        await db.query(`select from pgqueue.${table} where ${column} >= (select ${next})`),
      ).toEqual([]);
    }
    await copy.close();
  },
);

test('a role that may only use the sequences can do it', async () => {
  await asIfCopied();
  await db.query(`
    begin;
    create role "app_${db.name}";
    grant usage on schema pgqueue to "app_${db.name}";
    set local role "app_${db.name}";
    select pgqueue.catch_up_with_rows();
    rollback`);
  expect((await lastValues()).job_id).toBeGreaterThan(1);
});

test("another's function of the same name does not run with the owner's rights", async () => {
  await asIfCopied();
  await db.query(`
    begin;
    create function pgqueue.move_past(text, bigint) returns boolean language sql as 'select 1 / 0 = 1';
    select pgqueue.catch_up_with_rows();
    rollback`);
  expect((await lastValues()).job_id).toBeGreaterThan(1);
});
