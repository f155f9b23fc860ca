import type { Command } from 'commander';
import pg from 'pg';
import {
  checkSchema,
  JobSelections,
  PoolExecutor,
  QueueAdmin,
  QueueDatabase,
  QueueInsights,
  ScheduleService,
  schemaName,
} from '@pg-queue/queue';
import { badUsage } from './input.js';
import type { Output } from './output/output.js';

/** What a command works with. */
export interface Connection {
  config: pg.ClientConfig;
  pool: pg.Pool;
  database: QueueDatabase;
  admin: QueueAdmin;
  insights: QueueInsights;
  selections: JobSelections;
  schedules: ScheduleService;
}

const CLIENT_DEFAULTS = { application_name: 'pg-queue', connectionTimeoutMillis: 10_000 };
/** Any of these names a database. pg reads them, and the likes of PGPASSWORD, by itself. */
const PG_VARIABLES = ['PGHOST', 'PGPORT', 'PGDATABASE', 'PGUSER'];
/** psql reads these and pg does not, so the two would reach different servers. */
const UNREAD_VARIABLES = ['PGSERVICE', 'PGHOSTADDR'];

function mainConfig(url: string | undefined): pg.ClientConfig {
  const isSet = (name: string): boolean => Boolean(process.env[name]);
  if (url !== undefined) return configFor(url, 'DATABASE_URL or --url');
  if (!PG_VARIABLES.some(isSet)) {
    throw badUsage(
      'Set DATABASE_URL or --url to a URL such as postgres://host:5432/database, or set PGHOST.',
    );
  }
  const unread = UNREAD_VARIABLES.find(isSet);
  if (unread) throw badUsage(`${unread} is not supported. Unset it, or set DATABASE_URL.`);
  return CLIENT_DEFAULTS;
}

/** Errors never repeat the URL. */
export function configFor(url: string, source: string): pg.ClientConfig {
  // pg reads any other text as a path on a host of its own invention.
  if (!/^postgres(ql)?:\/\//.test(url)) {
    throw badUsage(`Set ${source} to a URL such as postgres://host:5432/database.`);
  }
  // A password with one of these marks would be sent out, and reported, as a host or a database.
  if (/#|^\w+:\/\/[^/?]*[/?][^=]*@/.test(url)) {
    throw badUsage(`Percent-encode the marks / ? # and @ in the password of ${source}.`);
  }
  return { connectionString: url, ...CLIENT_DEFAULTS };
}

/** One run of the command line: where its commands are added, where they print, and their database. */
export class Cli {
  private pool?: pg.Pool;

  constructor(
    readonly program: Command,
    readonly output: Output,
  ) {}

  get schema(): string {
    return schemaName(this.program.opts().schema, '--schema');
  }

  command(usage: string, description: string): Command {
    return this.program.command(usage).description(description);
  }

  /** Connects to the database that the global options name. Its schema must fit this version, unless it is to be migrated. */
  async connect({ toMigrate = false } = {}): Promise<Connection> {
    const { schema } = this;
    const config = mainConfig(this.program.opts<{ url?: string }>().url);
    const pool = (this.pool = new pg.Pool({ ...config, max: 4, allowExitOnIdle: true }));
    // An idle connection that breaks is replaced by the next statement.
    pool.on('error', () => undefined);
    const executor = new PoolExecutor(() => pool);
    await executor.adaptToServer();
    const database = new QueueDatabase(executor, schema);
    if (!toMigrate) await checkSchema(database);
    return {
      config,
      pool,
      database,
      admin: new QueueAdmin(database),
      insights: new QueueInsights(database),
      selections: new JobSelections(database),
      schedules: new ScheduleService(database),
    };
  }

  close(): void {
    // Not awaited: it would wait for ever on a connection that has fallen silent.
    void this.pool?.end();
  }
}
