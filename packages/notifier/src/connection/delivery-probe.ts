import { randomBytes } from 'node:crypto';
import { PgQueueError, type Executor, settlesWithin } from '@pg-queue/common';
import type { Session } from './session.js';

const PID = 'SELECT pg_backend_pid()::text';
const ARRIVAL_MS = 2000;
const UNLISTEN_TRIES = 20;

/** Whether the session is a backend's own, with no pooler between. Throws on a read-only server. */
export async function isDirect(session: Session): Promise<boolean> {
  const pid = await session.query(`${PID} WHERE current_setting('transaction_read_only') = 'off'`);
  if (pid === null) throw new Error('the server is read-only, as a standby is');
  return pid === session.announcedPid;
}

/**
 * Whether a notification sent through `pool` reaches the session. Nothing less proves it: a
 * transaction pooler accepts LISTEN, and even passes notifications on while a statement runs.
 */
export async function deliversNotifications(
  session: Session,
  pool: Executor,
  direct: boolean,
): Promise<boolean> {
  const channel = `pgqueue_probe_${randomBytes(8).toString('hex')}`;
  let arrived = false;
  const arrival = new Promise<void>((resolve) => {
    session.onNotification = (name) => {
      if (name !== channel) return;
      arrived = true;
      resolve();
    };
  });
  const backend = await session.query(`LISTEN ${channel}; ${PID}`);
  try {
    if (!direct && (await sharesBackend(session, pool, backend))) return false;
    await pool.query(`SELECT pg_notify($1, '')`, [channel]);
    const waited = settlesWithin(Promise.race([arrival, session.ended]), ARRIVAL_MS);
    if (!direct) return await waited.then(() => arrived);
    await waited;
    // However slow a backend is, it sends what it has been signalled before its next reply.
    if (!arrived) await session.query(PID);
    if (arrived) return true;
    throw new PgQueueError(
      'INVALID_OPTION',
      'A notification sent through the pool did not reach the listener connection. ' +
        'The `listener` option must lead to the same server and database as the pool.',
    );
  } finally {
    await unlisten(session, channel, backend);
  }
}

/**
 * Most transaction poolers show here, without a wait. It must be asked after LISTEN, because some,
 * such as RDS Proxy, share backends until then and give the session its own from there on.
 */
async function sharesBackend(
  session: Session,
  pool: Executor,
  backend: string | null,
): Promise<boolean> {
  return backend !== (await session.query(PID)) || backend === (await pool.query(PID));
}

/** A transaction pooler picks the backend, so ask until it picks the one that listens. */
async function unlisten(session: Session, channel: string, backend: string | null): Promise<void> {
  for (let tries = 0; tries < UNLISTEN_TRIES; tries++) {
    if ((await session.query(`UNLISTEN ${channel}; ${PID}`)) === backend) return;
  }
}
