import { setTimeout as sleep } from 'node:timers/promises';
import { type Cluster, createDatabase, query, startCluster, until } from '../../support/index.js';
import { now } from '../ledger/ledger.js';

const WAL_WRITER = `select pid from pg_stat_activity where backend_type = 'walwriter'`;

/** The Postgres of a run, whichever cluster is its primary, and the ways in which it goes down. */
export class Server {
  /** Pending while a fault has hold of it. */
  isUp: Promise<unknown> = Promise.resolve();
  private earlierLogs = '';

  private constructor(
    private primary: Cluster,
    private readonly database: string,
  ) {}

  static async start(settings: Record<string, string>): Promise<Server> {
    // As in production, unless `settings` differ: a commit returns only once it is on disk.
    const cluster = await startCluster({
      fsync: true,
      settings: { synchronous_commit: 'on', ...settings },
    });
    const db = await createDatabase(cluster);
    await db.query('create role app superuser login; create table flushes ()');
    return new Server(cluster, db.name);
  }

  urlFor(role: string): string {
    return `postgres://${role}@127.0.0.1:${this.primary.port}/${this.database}`;
  }

  query<Row = Record<string, unknown>>(sql: string, values?: unknown[]): Promise<Row[]> {
    return query<Row>(this.urlFor('postgres'), sql, values);
  }

  log(): string {
    return this.earlierLogs + this.primary.log();
  }

  destroy(): Promise<void> {
    return this.primary.destroy();
  }

  crash(downMs: number): Promise<void> {
    return this.inTurn(async () => {
      await this.primary.stop('immediate');
      await sleep(downMs);
      await this.primary.start();
    });
  }

  /**
   * Holds the WAL writer as a slow disk would, then kills it, upon which Postgres restarts.
   * Gives the time before which every commit is safe.
   */
  crashBeforeFlush(lagMs: number): Promise<number> {
    return this.inTurn(async () => {
      const walWriter = async (): Promise<number | undefined> =>
        (await this.query<{ pid: number }>(WAL_WRITER))[0]?.pid;
      const pid = await until(walWriter);
      const safeUntil = now();
      await this.flush();
      process.kill(pid, 'SIGSTOP');
      await sleep(lagMs);
      process.kill(pid, 'SIGKILL');
      await until(async () => ((await walWriter()) ?? pid) !== pid, { timeout: 120_000 });
      return safeUntil;
    });
  }

  /**
   * Promotes a standby that has heard nothing for `lagMs`, and calls `redirect` once it is writable.
   * Gives the time before which every commit is safe.
   */
  failOver(lagMs: number, redirect: () => void): Promise<number> {
    return this.inTurn(async () => {
      const old = this.primary;
      const standby = await old.createStandby();
      const safeUntil = now();
      const caughtUp = 'select where pg_last_wal_replay_lsn() >= $1';
      const position = await this.flush();
      await until(async () => (await query(standby.url, caughtUp, [position]))[0]);
      await query(standby.url, `alter system set primary_conninfo = ''`);
      await query(standby.url, 'select pg_reload_conf()');
      await sleep(lagMs);
      await old.stop('immediate');
      await standby.promote();
      this.earlierLogs += old.log();
      this.primary = standby;
      redirect();
      await old.destroy();
      return safeUntil;
    });
  }

  /** A synchronous commit takes all earlier ones to disk. Gives the position in the WAL after it. */
  private async flush(): Promise<string> {
    await this.query('set synchronous_commit = on; insert into flushes default values');
    return (await this.query<{ lsn: string }>('select pg_current_wal_flush_lsn() as lsn'))[0]!.lsn;
  }

  private inTurn<T>(fault: () => Promise<T>): Promise<T> {
    const done = this.isUp.then(fault);
    this.isUp = done;
    return done;
  }
}
