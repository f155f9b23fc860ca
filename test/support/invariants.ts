import pg from 'pg';

export interface BrokenRow {
  invariant: string;
  job_id: string | null;
  detail: string;
}

const allowed = new Set<string>();

/** Says that this file breaks these invariants on purpose. `'schema'` allows a check that cannot run. */
export function allowBroken(...invariants: string[]): void {
  for (const name of invariants) allowed.add(name);
}

const checkOf = (schema: string): string =>
  `select invariant, job_id, detail from ${pg.escapeIdentifier(schema)}.check()`;

/** What `pgqueue.check()` gives now. */
export function brokenInvariants(
  db: { query<Row>(sql: string): Promise<Row[]> },
  schema = 'pgqueue',
): Promise<BrokenRow[]> {
  return db.query<BrokenRow>(checkOf(schema));
}

const SCHEMAS = `select nspname from pg_proc join pg_namespace n on n.oid = pronamespace
  where proname = 'summarize_check'`;

/** Throws if a schema of the database breaks an invariant that the file has not named. */
export async function checkDatabase(url: string): Promise<void> {
  const client = new pg.Client(url).on('error', () => undefined);
  // A test may leave its cluster stopped, or its database dropped or closed.
  if (
    !(await client.connect().then(
      () => true,
      () => false,
    ))
  )
    return;
  try {
    for (const { nspname: schema } of (await client.query(SCHEMAS)).rows) {
      const rows = await client.query<BrokenRow>(checkOf(schema)).then(
        (result) => result.rows,
        (error: Error) => [{ invariant: 'schema', job_id: null, detail: error.message }],
      );
      const broken = rows.filter(({ invariant }) => !allowed.has(invariant));
      if (broken.length === 0) continue;
      const firsts = new Map(
        broken.toReversed().map((row) => [row.invariant, JSON.stringify(row)]),
      );
      throw new Error(
        `After this file, ${schema}.check() gave ${broken.length} rows, such as:\n` +
          `${[...firsts.values()].join('\n')}\nIf the file does that on purpose, call allowBroken(invariant).`,
      );
    }
  } finally {
    await client.end();
  }
}
