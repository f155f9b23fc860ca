import { appendFileSync, existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { freePort } from './ports.js';
import { ensureInstalled, findProgram, run, serverAccount } from './programs.js';
import { createScratch } from './scratch.js';

export interface ClusterOptions {
  /** Off by default. Committed data survives `stop('immediate')` either way. */
  fsync?: boolean;
  /** Lines for postgresql.conf. */
  settings?: Record<string, string | number | boolean>;
  /** The folder with `initdb`; by default `PG_BIN`, or else the machine's newest Postgres. */
  bin?: string;
  /** A program and its arguments, such as a tracer, under which the server runs. */
  under?: string[];
}

export interface Cluster {
  /** The superuser on the `postgres` database. */
  url: string;
  port: number;
  bin: string;
  /** `'immediate'`, the default, is a crash: the next start runs recovery. */
  stop(mode?: 'immediate' | 'fast'): Promise<void>;
  /** Starts again on the same port. */
  start(): Promise<void>;
  /** A streaming, read-only copy on a port of its own. */
  createStandby(): Promise<Cluster>;
  /** Makes a standby writable. */
  promote(): Promise<void>;
  log(): string;
  /** Stops the server and deletes its files. */
  destroy(): Promise<void>;
}

/** The folders that hold a Postgres server's programs, the preferred one first. */
function installedPostgres(): string[] {
  const versioned = (parent: string, pattern: RegExp): string[] =>
    (existsSync(parent) ? readdirSync(parent) : [])
      .filter((name) => pattern.test(name))
      .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
      .map((name) => join(parent, name, 'bin'));
  const onPath = findProgram('initdb');
  return [
    ...(onPath ? [dirname(realpathSync(onPath))] : []),
    ...versioned('/usr/lib/postgresql', /^\d+$/),
    ...versioned('/usr', /^pgsql-/),
    ...versioned('/opt/homebrew/opt', /^postgresql/),
    ...versioned('/usr/local/opt', /^postgresql/),
  ].filter((bin) => existsSync(join(bin, 'initdb')));
}

/** `PG_BIN`, or else the folder of the machine's own Postgres, installed if there is none. */
export async function ensurePostgres(): Promise<string> {
  const find = (): string | undefined => process.env.PG_BIN ?? installedPostgres()[0];
  return ensureInstalled(find, { apt: 'postgresql', brew: 'postgresql@17' });
}

/** A new Postgres on a free loopback port. It is removed when this process ends, at the latest. */
export async function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const bin = options.bin ?? (await ensurePostgres());
  const settings = { fsync: options.fsync ?? false, max_connections: 400, ...options.settings };
  const initdb = ['initdb', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--locale=C', '-N'];
  return launch(bin, initdb, settings, options.under);
}

/** Fills a data folder with the `create` command, then serves it. */
async function launch(
  bin: string,
  create: string[],
  settings: object,
  under: string[] = [],
): Promise<Cluster> {
  const owner = serverAccount();
  const scratch = createScratch({
    owner,
    stop: [join(bin, 'pg_ctl'), 'stop', '-m', 'immediate', '-D', 'data'],
  });
  const tool = async (program: string, ...args: string[]): Promise<void> => {
    // Without a valid locale in its environment, Postgres on macOS refuses to start.
    const env = { ...process.env, LC_ALL: 'C' };
    const [file, ...rest] = [...(args[0] === 'start' ? under : []), join(bin, program), ...args];
    await run(file!, [...rest, '-D', 'data'], { ...owner, env, cwd: scratch.path });
  };

  await tool(create[0]!, ...create.slice(1));
  const port = await freePort();
  const address = { port, listen_addresses: '127.0.0.1', unix_socket_directories: '' };
  const lines = Object.entries({ ...settings, ...address }).map(
    ([name, value]) => `${name} = '${String(value).replaceAll("'", "''")}'\n`,
  );
  appendFileSync(join(scratch.path, 'data', 'postgresql.conf'), lines.join(''));

  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const cluster: Cluster = {
    url,
    port,
    bin,
    stop: (mode = 'immediate') => tool('pg_ctl', 'stop', '-m', mode),
    start: () =>
      tool('pg_ctl', 'start', '-l', 'log').catch((cause: unknown) => {
        throw new Error(`Postgres did not start:\n${cluster.log()}`, { cause });
      }),
    createStandby: () => launch(bin, ['pg_basebackup', '-d', url, '-R', '-N', '-c', 'fast'], {}),
    promote: () => tool('pg_ctl', 'promote'),
    log: () => readFileSync(join(scratch.path, 'log'), 'utf8'),
    destroy: scratch.remove,
  };
  await cluster.start();
  return cluster;
}
