import pg from 'pg';
import { query } from '../../../support/index.js';
import type { Backlog } from '../agent/jobs.js';
import type { Work } from '../agent/working.js';
import { GENERIC_PLANS, libraryOf, UNFINISHED_SQL, type Library } from '../sides/catalog.js';
import type { Setup } from '../sides/side.js';
import { forkAgent, type Agent } from './agent-process.js';
import { startRedis, type RedisServer } from './redis.js';
import type { Server } from './server.js';

export interface TrialOptions {
  side: string;
  scale: number;
  /** Multiplies the jobs of a drain. */
  stretch: number;
  /** The start of the file name for each of our processes' CPU profiles. */
  profile?: string;
}

/** A larger backlog is used once, where it was filled. */
const LARGEST_TEMPLATE = 2_000_000;

/** A shorter drain would mostly time its start, when code is cold and caches are empty. */
const DRAIN_MS = 5000;

/** The side ended its jobs before `DRAIN_MS`, and must be run again with more. */
export class TooFewJobs extends Error {}

/** One run of one side: its database and processes, all gone after `close`. */
export class Trial {
  readonly side: string;
  readonly library: Library;
  /** What the next process is started with. A row may point `url` at a proxy or a pooler. */
  readonly setup: Setup;
  /** The WAL that filling the backlog wrote. */
  fillWalBytes = 0;
  private readonly closers: (() => Promise<unknown>)[] = [];
  private observer!: pg.Client;
  private directUrl = '';
  private redis?: RedisServer;
  private profiles = 0;
  private hasBackground = false;

  constructor(
    readonly server: Server,
    private readonly options: TrialOptions,
  ) {
    this.side = options.side;
    this.library = libraryOf(options.side);
    this.setup = { side: options.side, url: '' };
  }

  /** A count or a time at this run's scale. */
  scaled(full: number, least = 1): number {
    return Math.max(least, Math.round(full * this.options.scale));
  }

  /** The jobs for a drain: enough to keep this side busy for `drainMs`. */
  enough(ours: number, peer = ours): number {
    return this.scaled((this.library === 'ours' ? ours : peer) * this.options.stretch);
  }

  get drainMs(): number {
    return this.scaled(DRAIN_MS);
  }

  /** The figures of a drain that finished `count` in `ms`. */
  drained(count: number, ms: number): { rate: number; seconds: number } {
    if (ms < this.drainMs) throw new TooFewJobs(`It ended after ${Math.round(ms)} ms.`);
    return { rate: (count / ms) * 1000, seconds: ms / 1000 };
  }

  /** Makes the run's database, with these jobs waiting in this order. */
  async prepare(...backlogs: Backlog[]): Promise<void> {
    const { server } = this;
    if (this.library === 'bullmq-redis' || this.library === 'redis') {
      const redis = (this.redis = await startRedis());
      this.onClose(() => redis.stop());
      this.setup.redisPort = redis.port;
    }
    this.hasBackground = backlogs.some((backlog) => backlog.background && !backlog.delay);
    const jobs = backlogs.reduce((sum, backlog) => sum + backlog.count, 0);
    const reusable = !this.redis && jobs <= LARGEST_TEMPLATE;
    const key = JSON.stringify([this.library, this.setup.feature, backlogs]);

    let filled = server.templates.get(key);
    if (!filled) {
      const name = await server.createDatabase();
      filled = { name, walBytes: await this.fill(server.urlOf(name), backlogs) };
      if (reusable) server.templates.set(key, filled);
    }
    this.fillWalBytes = filled.walBytes;
    const database = reusable ? await server.createDatabase(filled.name) : filled.name;
    this.onClose(() => server.dropDatabase(database));
    this.setup.url = this.directUrl = server.urlOf(database);
    this.observer = await this.connect();
    // A copy starts with no counts of live rows, so whatever plans vacuums would take it for empty.
    if (reusable && jobs > 0) await this.observer.query('VACUUM');
    if (!this.side.endsWith('-generic')) return;
    for (const setting of GENERIC_PLANS) {
      await this.observer.query(`ALTER DATABASE ${database} SET ${setting}`);
    }
  }

  private async fill(url: string, backlogs: Backlog[]): Promise<number> {
    // These take no backlog, and make any tables when they start.
    if (this.library === 'dbos' || this.library === 'redis') return 0;
    const { agent, stop } = forkAgent({ ...this.setup, url }, []);
    try {
      await agent.connect();
      const before = await this.server.walBytes();
      for (const backlog of backlogs) await agent.fill(backlog);
      const walBytes = (await this.server.walBytes()) - before;
      await agent.disconnect();
      if (backlogs.length > 0 && !this.redis) {
        // As autovacuum would have by the time such a backlog had built up.
        await query(url, 'VACUUM ANALYZE');
        await query(url, 'CHECKPOINT');
      }
      return walBytes;
    } finally {
      await stop();
    }
  }

  /** A fresh process for this side. */
  spawn(role: string): Agent {
    const { profile } = this.options;
    const name = `${profile}-${role}-${++this.profiles}.cpuprofile`;
    const profiling = ['--cpu-prof', '--cpu-prof-dir=profiles', `--cpu-prof-name=${name}`];
    const { agent, stop } = forkAgent(this.setup, profile ? profiling : []);
    this.onClose(stop);
    return agent;
  }

  async producer(): Promise<Agent> {
    const agent = this.spawn('producer');
    await agent.connect();
    return agent;
  }

  /** A process with the library loaded; given `work`, it has started working too. */
  async worker(work?: Work): Promise<Agent> {
    const agent = this.spawn('worker');
    await agent.load();
    if (work) await agent.work(work);
    return agent;
  }

  /** Keeps a repeatable-read snapshot open until the run ends. */
  async holdSnapshot(): Promise<void> {
    await (await this.connect()).query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
  }

  /** The single number that `sql` selects in the run's database. */
  async number(sql: string): Promise<number> {
    const { rows } = await this.observer.query<[unknown]>({ text: sql, rowMode: 'array' });
    return Number(rows[0]![0]);
  }

  /** The measured jobs that the database does not have as finished. */
  unfinished(): Promise<number> {
    if (this.redis) return this.redis.unfinished();
    const filter = this.hasBackground ? `AND payload->>'background' IS NULL` : '';
    return this.number(`${UNFINISHED_SQL[this.library]} ${filter}`);
  }

  onClose(closer: () => Promise<unknown>): void {
    this.closers.push(closer);
  }

  async close(): Promise<void> {
    // One that fails must not leave the others' processes running.
    for (const closer of this.closers.splice(0).reverse()) await closer().catch(console.error);
  }

  /** A connection to the run's database, until the run ends. */
  async connect(): Promise<pg.Client> {
    const client = new pg.Client({ connectionString: this.directUrl, application_name: 'bench' });
    await client.connect();
    this.onClose(() => client.end());
    return client;
  }
}
