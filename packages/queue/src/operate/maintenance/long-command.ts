import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Pool } from 'pg';
import {
  announcedPid,
  type Executor,
  MAX_TIMER_MS,
  scalarQuery,
  settlesWithin,
  untraced,
} from '@pg-queue/common';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { cancelCommand } from './calls.js';

interface CommandContext {
  database: QueueDatabase;
  pool: Pool;
  /** The listener connection, from which the command is watched. */
  connection: Executor;
  /** How long the command may wait for a lock or an old snapshot. */
  patienceMs: number;
  signal: AbortSignal;
}

const CANCEL_MS = 500;
const MISSES_BEFORE_GIVING_UP = 3;

/**
 * Only a setting of the session can free such a command from the role's timeouts. Behind a pooler
 * that would leak to other clients, and a pooler shows by giving us a pid that is not the backend's.
 */
const LIFT_TIMEOUTS = `
select set_config(name, '0', false) from pg_settings
where name in ('statement_timeout', 'transaction_timeout') and setting <> '0' and pg_backend_pid() = $1`;

export class WaitedTooLong extends Error {}

const ignore = (): void => undefined;

/**
 * Runs a command that no transaction may contain, on one pooled connection. No timeout can be set
 * for it through a pooler, so it is watched and cancelled from the listener connection instead.
 * An abort gives the connection up at once, so that closing the pool never waits for a vacuum.
 */
export async function runLongCommand(sql: string, context: CommandContext): Promise<void> {
  const { database, pool, connection, patienceMs } = context;
  // The text is how the command's backend is found, whichever one a pooler picks.
  const command = `/* nestjs-pg-queue ${randomUUID()} */ ${sql}`;
  const cancel = (afterMs: number | null): Promise<string | null> =>
    database.call(cancelCommand, { command, afterMs }, { via: connection });
  const ended = new AbortController();
  const end = (): void => ended.abort();
  const { signal } = ended;
  context.signal.throwIfAborted();
  context.signal.addEventListener('abort', end, { signal });

  const connecting = untraced(() => pool.connect());
  let isInDoubt = false;
  let isSessionChanged = false;
  try {
    await Promise.race([connecting, once(signal, 'abort'), giveUpAfter(patienceMs, signal)]);
    signal.throwIfAborted();
    const client = (await connecting).on('error', ignore);
    isInDoubt = true;
    const run = async (): Promise<void> => {
      isSessionChanged =
        (await scalarQuery(client, LIFT_TIMEOUTS, [announcedPid(client)])) !== null;
      signal.throwIfAborted();
      // The app's `query_timeout` would cut it off too, and pg reads 0 as "use the app's".
      const config = { text: command, query_timeout: MAX_TIMER_MS };
      await untraced(() => client.query(config));
    };
    await Promise.race([run(), watch(() => cancel(patienceMs), patienceMs, signal)]);
    isInDoubt = false;
    client.off('error', ignore);
  } finally {
    end();
    if (isInDoubt) await settlesWithin(cancel(null), CANCEL_MS);
    connecting.then((client) => client.release(isInDoubt || isSessionChanged), ignore);
  }
}

async function giveUpAfter(ms: number, signal: AbortSignal): Promise<never> {
  await sleep(ms, undefined, { signal });
  throw new Error('the pool had no free connection');
}

/** Rejects once the command has been cancelled for waiting, or its connection has gone silent. */
async function watch(
  look: () => Promise<string | null>,
  patienceMs: number,
  signal: AbortSignal,
): Promise<never> {
  for (let misses = 0; misses < MISSES_BEFORE_GIVING_UP;) {
    await sleep(patienceMs / 2, undefined, { signal });
    const state = await look().catch(() => 'absent');
    if (state === 'cancelled') throw new WaitedTooLong('it had to wait for another transaction');
    misses = state === 'running' ? 0 : misses + 1;
  }
  throw new Error('Postgres no longer shows it running');
}
