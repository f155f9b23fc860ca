import type { QueueDatabase } from '../store/calls/queue-database.js';

/** The stored times that something waits for. A feature adds its own here. */
const STORED_TIMES: readonly [table: string, column: string][] = [
  ['job', 'run_at'],
  ['channel_segment', 'expires_at'],
  ['step', 'wake_at'],
  ['step_failure', 'retry_at'],
  ['wait', 'timeout_at'],
  // These give the order in which waits ended.
  ['step', 'saved_at'],
  ['step_failure', 'failed_at'],
  ['child_count', 'counted_at'],
  ['throttle', 'expires_at'],
  ['key_hold', 'expires_at'],
  ['policy', 'paused_until'],
];

/** Postgres's clock cannot be moved, so everything that waits for it is moved back instead. */
export async function moveStoredTimes({ pool, schema }: QueueDatabase, ms: number): Promise<void> {
  const updates = STORED_TIMES.map(
    ([table, column]) =>
      `update "${schema}".${table} set ${column} = ${column} - ${ms} * interval '1 ms' where ${column} is not null;`,
  );
  await pool.query(`do $$ begin ${updates.join('\n')} end $$`);
}
