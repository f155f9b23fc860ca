/**
 * The least that a queue for SQL readers can be: one table with a visibility timeout, and an archive.
 * Its columns and indexes are those that pgmq gives a queue. Each call is one plain statement.
 */
export const BARE_TABLE = {
  create: `
    CREATE TABLE message (
      id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
      reads integer NOT NULL DEFAULT 0,
      created_at timestamptz NOT NULL DEFAULT now(),
      visible_at timestamptz NOT NULL DEFAULT now(),
      payload jsonb
    );
    CREATE INDEX ON message (visible_at);
    CREATE TABLE archive (
      LIKE message, archived_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (id)
    );
    CREATE INDEX ON archive (archived_at)`,
  fill: `INSERT INTO message (payload) SELECT jsonb_build_object('n', n) FROM generate_series(1, $1) n`,
  read: `
    WITH due AS MATERIALIZED (
      SELECT id FROM message WHERE visible_at <= clock_timestamp()
      ORDER BY id LIMIT 10 FOR UPDATE SKIP LOCKED
    )
    UPDATE message SET visible_at = clock_timestamp() + interval '30 s', reads = reads + 1
    FROM due WHERE message.id = due.id
    RETURNING message.id AS receipt, reads, created_at, visible_at, payload`,
  complete: `
    WITH done AS (DELETE FROM message WHERE id = $1 RETURNING *)
    INSERT INTO archive SELECT * FROM done`,
  completed: 'SELECT count(*) FROM archive',
};
