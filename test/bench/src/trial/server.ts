import { query, startCluster, type Cluster } from '../../../support/index.js';
import { withSlowFlushes, type Disk } from './disk.js';

/** What differs from the defaults of initdb, for every side. */
const POSTGRES_SETTINGS = { shared_buffers: '1GB', max_wal_size: '16GB' };

/** A filled database to copy, so that rounds and sides of one library fill only once. */
export interface Template {
  name: string;
  /** What filling it wrote. */
  walBytes: number;
}

/** The Postgres that all runs on one disk share. */
export class Server {
  readonly templates = new Map<string, Template>();
  private databases = 0;

  private constructor(readonly cluster: Cluster) {}

  static async start(disk: Disk): Promise<Server> {
    const under = disk === 'slow' ? await withSlowFlushes() : [];
    return new Server(await startCluster({ fsync: true, settings: POSTGRES_SETTINGS, under }));
  }

  urlOf(database: string): string {
    return Object.assign(new URL(this.cluster.url), { pathname: database }).href;
  }

  /** Copies `template` file by file, which also checkpoints: no run inherits dirty pages. */
  async createDatabase(template = 'template0'): Promise<string> {
    const name = `bench_${++this.databases}`;
    // Before Postgres 15 that was the only strategy, and had no name.
    const major = await this.number(`SELECT current_setting('server_version_num')::int / 10000`);
    const strategy = major >= 15 ? 'STRATEGY FILE_COPY' : '';
    await query(this.cluster.url, `CREATE DATABASE ${name} TEMPLATE ${template} ${strategy}`);
    return name;
  }

  async dropDatabase(name: string): Promise<void> {
    await query(this.cluster.url, `DROP DATABASE ${name} WITH (FORCE)`);
  }

  /** Bytes of WAL written since the server was made. */
  walBytes(): Promise<number> {
    return this.number(`SELECT pg_current_wal_lsn() - '0/0'`);
  }

  private async number(sql: string): Promise<number> {
    const [row] = await query(this.cluster.url, sql);
    return Number(Object.values(row!)[0]);
  }
}
