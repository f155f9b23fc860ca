import type { QueueDatabase } from '../store/calls/queue-database.js';

interface Table {
  /** Quoted, with its schema. */
  name: string;
  times: string[];
  timeLists: string[];
}

/** Leases keep real time, and schedules follow the calendar of `TestSchedules`. */
const UNMOVED_TABLES = /\.(process|claim|schedule)$/;
/** Further than any stored time is from another. */
const FAR_MS = 1000 * 365 * 86_400_000;

/** Empties a test's schema and moves its times. It finds the tables and columns in the catalog. */
export class TestSchema {
  private constructor(
    private readonly database: QueueDatabase,
    private readonly tables: readonly Table[],
  ) {}

  /** The schema must be as the migrator left it. Tables that have rows by then are left alone. */
  static async of(database: QueueDatabase): Promise<TestSchema> {
    const { pool, schema } = database;
    // A job's created_at is part of its idempotencyKey, which must not change.
    const columnsOf = (type: string): string => `array(
      select quote_ident(attname) from pg_attribute
      where attrelid = c.oid and atttypid = '${type}'::regtype and attname <> 'created_at' and attgenerated = ''
    )`;
    const catalog = await pool.query(`
      select json_agg(json_build_object(
        'name', format('%I.%I', '${schema}', relname),
        'times', ${columnsOf('timestamptz')}, 'timeLists', ${columnsOf('timestamptz[]')}
      ))
      from pg_class c
      where relnamespace = '"${schema}"'::regnamespace and relkind in ('r', 'p') and not relispartition`);
    const tables = JSON.parse(catalog as string) as Table[];
    const checks = tables.map(({ name }) => `exists (select from ${name})`);
    const filled = await pool.query(`select to_json(array[${checks.join()}])`);
    const hasRows = JSON.parse(filled as string) as boolean[];
    return new TestSchema(
      database,
      tables.filter((_, index) => !hasRows[index]),
    );
  }

  /** In one statement, so that foreign keys need no order. Ids start again. */
  async empty(): Promise<void> {
    const deletes = this.tables.map(({ name }, index) => `t${index} as (delete from ${name})`);
    await this.database.pool.query(`
      with ${deletes.join()}
      select setval(seqrelid, seqstart, false) from pg_sequence join pg_class c on c.oid = seqrelid
      where relnamespace = '"${this.database.schema}"'::regnamespace`);
  }

  /** Postgres's clock cannot be moved on, so everything that waits for it is moved back. */
  async moveTimes(ms: number): Promise<void> {
    const moved = this.tables.filter(
      ({ name, times, timeLists }) =>
        times.length + timeLists.length > 0 && !UNMOVED_TABLES.test(name),
    );
    // In one move, a row could land on the unique time of another that has not moved yet.
    const updates = [
      `- ${FAR_MS} * interval '1 ms'`,
      `+ ${FAR_MS} * interval '1 ms' - ${ms} * interval '1 ms'`,
    ].flatMap((shift) =>
      moved.map(({ name, times, timeLists }) => {
        const changes = [
          ...times.map((column) => `${column} = ${column} ${shift}`),
          ...timeLists.map(
            (column) =>
              `${column} = case when ${column} is not null then array(select t ${shift} from unnest(${column}) t) end`,
          ),
        ];
        return `update ${name} set ${changes.join()}`;
      }),
    );
    // No maintenance runs in a test.
    updates.push(`select from "${this.database.schema}".expire_overdue(null, 'infinity')`);
    await this.database.pool.query(updates.join(';'));
  }

  async drop(): Promise<void> {
    await this.database.pool.query(`drop schema if exists "${this.database.schema}" cascade`);
  }
}
