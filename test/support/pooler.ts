import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { query } from './database.js';
import { atPort, freePort } from './ports.js';
import { startProgram } from './process.js';
import { ensureProgram, serverAccount } from './programs.js';
import { createScratch } from './scratch.js';

export interface Pooler {
  /** The URL that it was started for, through the pooler. */
  url: string;
  port: number;
  stop(): Promise<unknown>;
}

/** The path of PgBouncer, installed if it is missing. */
export function ensurePooler(): Promise<string> {
  return ensureProgram('pgbouncer', { apt: 'pgbouncer', brew: 'pgbouncer' });
}

/** PgBouncer in transaction mode, in front of every database on the server of `url`. */
export async function startPooler(
  url: string,
  settings: Record<string, string | number> = {},
): Promise<Pooler> {
  const program = await ensurePooler();
  const server = new URL(url);
  const user = decodeURIComponent(server.username);
  const password = decodeURIComponent(server.password);
  const port = await freePort();
  const lines = Object.entries({
    listen_addr: '127.0.0.1',
    listen_port: port,
    unix_socket_dir: '',
    pool_mode: 'transaction',
    max_client_conn: 1000,
    // Consecutive statements get different backends, so reliance on a session shows at once.
    server_round_robin: 1,
    server_login_retry: 1,
    server_tls_sslmode: 'prefer',
    auth_type: password ? 'md5' : 'trust',
    auth_file: 'users',
    auth_user: user,
    log_connections: 0,
    log_disconnections: 0,
    ...settings,
  }).map(([name, value]) => `${name} = ${value}`);

  const owner = serverAccount();
  const cwd = createScratch({ owner }).path;
  const quoted = (text: string): string => `"${text.replaceAll('"', '""')}"`;
  const target = `* = host=${server.hostname} port=${server.port || 5432}`;
  writeFileSync(join(cwd, 'users'), `${quoted(user)} ${quoted(password)}\n`);
  writeFileSync(join(cwd, 'ini'), ['[databases]', target, '[pgbouncer]', ...lines, ''].join('\n'));

  const pooler = startProgram(program, { args: ['ini'], cwd, owner });
  const pooled = new URL(atPort(url, port));
  pooled.searchParams.delete('sslmode');
  await pooler.until(() => query(pooled.href, 'SELECT'));
  return { url: pooled.href, port, stop: () => pooler.kill() };
}
