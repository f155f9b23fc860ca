import pg from 'pg';
import type { MessageLog } from './message-log.js';
import type { Setup } from './side.js';

/** A row and a notification for each message, in one statement, on a pool of the same size as ours. */
export async function openLog({ url }: Setup): Promise<MessageLog> {
  const pool = new pg.Pool({ connectionString: url });
  await pool.query(
    'CREATE TABLE IF NOT EXISTS log (id bigserial PRIMARY KEY, payload json NOT NULL)',
  );
  return {
    append: (payload) =>
      pool.query(
        `WITH added AS (INSERT INTO log (payload) VALUES ($1) RETURNING id)
         SELECT pg_notify('log', id::text) FROM added`,
        [payload],
      ),
    async fill(count, payloadOf) {
      await pool.query(
        `INSERT INTO log (payload) SELECT json_build_object('n', n, 'text', $1::json ->> 'text')
         FROM generate_series(1, $2) n`,
        [payloadOf(0), count],
      );
      await pool.query('VACUUM ANALYZE log');
    },
    async replay(onMessage) {
      (await pool.query('SELECT id, payload FROM log ORDER BY id')).rows.forEach(onMessage);
    },
  };
}
