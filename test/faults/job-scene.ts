import type { HandlerOptions, JobOptions, PgQueueOptions } from 'nestjs-pg-queue';
import {
  bundled,
  createDatabase,
  databaseWithSchema,
  startProcess,
  type TestDatabase,
  type TestProcess,
  until,
} from '../support/index.js';
import { type AppOptions, startApp, type TestApp } from '../support/nest-app.js';
import { Mailer, type Report, type Script, scriptedHandler } from './fixtures/scripted-handler.js';

const WORKER = bundled(new URL('fixtures/job-worker.ts', import.meta.url));

/** Long enough for any wait on a machine that is very busy. */
export const PATIENT = { timeout: 90_000 };

interface WorkerOptions {
  url?: string;
  handler?: HandlerOptions;
}

interface LocalOptions extends WorkerOptions, AppOptions {
  /** Its jobs never wait to be released. */
  released?: boolean;
}

interface ChildOptions extends WorkerOptions, PgQueueOptions {
  clockSkew?: number;
  queueFirst?: boolean;
  bootOnCue?: boolean;
}

export interface JobRow {
  id: string;
  state: string;
  attempt: number;
  result: unknown;
  errors: { code?: string; message: string }[];
}

/** What a worker's handler has reported. */
export class Witness {
  constructor(
    private readonly reports: readonly unknown[],
    readonly release: () => void,
  ) {}

  all(type: Report['type']): Report[] {
    return (this.reports as Report[]).filter((report) => report.type === type);
  }

  /** The ids of the jobs that it has started, in order. */
  get started(): string[] {
    return this.all('start').map(({ id }) => id);
  }

  saw(type: Report['type'], id: string): Promise<Report> {
    return until(() => this.all(type).find((report) => report.id === id), PATIENT);
  }
}

export type LocalWorker = Witness & TestApp;
export type ChildWorker = Witness & { process: TestProcess };

/** One test's database, with the workers of its queue "work". */
export class Scene {
  private readonly endings: (() => Promise<unknown>)[] = [];
  private producer?: Promise<TestApp>;

  constructor(readonly db: TestDatabase) {}

  /** A worker in this process. */
  async worker(name: string, all: LocalOptions = {}): Promise<LocalWorker> {
    const { url = this.db.directUrl, handler, released, providers = [], ...options } = all;
    const reports: Report[] = [];
    const { provider, release } = scriptedHandler(name, handler, (report) => reports.push(report));
    if (released) release();
    const app = await startApp(
      { url, directUrl: url },
      { ...options, providers: [provider, Mailer, ...providers] },
    );
    this.endings.push(() => (release(), app.close()));
    return Object.assign(new Witness(reports, release), app);
  }

  /** A worker in a process of its own. It may still be booting. */
  spawn(name: string, options: ChildOptions = {}): ChildWorker {
    const args = [JSON.stringify({ name, url: this.db.directUrl, ...options })];
    const process = startProcess(WORKER, { args, env: { NO_COLOR: '1' } });
    const release = (): void => process.send('release');
    this.endings.push(() => process.kill());
    return Object.assign(new Witness(process.messages, release), { process });
  }

  /** A worker in a process of its own, once it has booted. */
  async child(name: string, options?: ChildOptions): Promise<ChildWorker> {
    const child = this.spawn(name, options);
    await child.process.until(() => child.process.messages.includes('ready'), PATIENT);
    return child;
  }

  /** An app that works no queue. Like every process, it rescues the jobs of dead ones. */
  bystander(): Promise<TestApp> {
    return (this.producer ??= this.worker('bystander', { workers: false }));
  }

  async enqueue(script: Script, options?: JobOptions): Promise<string> {
    const { queue } = await this.bystander();
    return (await queue.enqueue('work', script, options)).id;
  }

  async enqueueMany(count: number, script: Script, options?: JobOptions): Promise<string[]> {
    const { queue } = await this.bystander();
    const jobs = Array.from({ length: count }, () => ({ payload: script, ...options }));
    return (await queue.enqueueMany('work', jobs)).map(({ id }) => id);
  }

  jobs(ids: readonly string[]): Promise<JobRow[]> {
    return this.db.query<JobRow>(
      'select id, state, attempt, result, errors from pgqueue.jobs where id = any ($1) order by id',
      [ids],
    );
  }

  /** The jobs, once all are completed or dead. */
  allEnded(ids: readonly string[]): Promise<JobRow[]> {
    return until(
      async () => {
        const jobs = await this.jobs(ids);
        const ended = jobs.filter(({ state }) => state === 'completed' || state === 'dead');
        return ended.length === ids.length && jobs;
      },
      { ...PATIENT, interval: 200 },
    );
  }

  async ended(id: string): Promise<JobRow> {
    return (await this.allEnded([id]))[0]!;
  }

  /** Waits for a query to give a row. */
  untilRow(sql: string, values?: unknown[]): Promise<Record<string, unknown>> {
    return until(async () => (await this.db.query(sql, values))[0], { ...PATIENT, interval: 200 });
  }

  async end(): Promise<void> {
    await Promise.all(this.endings.map((end) => end()));
  }
}

/** A test that runs beside the others of its file, since they all mostly wait. */
export function scenario(
  name: string,
  play: (scene: Scene) => Promise<void>,
  server?: () => Promise<{ url: string }>,
): void {
  const run = async (): Promise<void> => {
    const scene = new Scene(await (server ? createDatabase(await server()) : databaseWithSchema()));
    try {
      await play(scene);
    } finally {
      await scene.end();
    }
  };
  test.concurrent(name, run, 180_000);
}

/** What a job looks like that `worker` completed at its first start. */
export function ranOnce(worker: string): Partial<JobRow> {
  return { state: 'completed', attempt: 1, result: worker, errors: [] };
}

/** What a job looks like that `worker` completed after its first attempt ended with `code`. */
export function retried(worker: string, code: string): Partial<JobRow> {
  const errors = [expect.objectContaining({ code })];
  return { state: 'completed', attempt: 2, result: worker, errors };
}

/** The milliseconds until `event`. */
export async function timeUntil(event: Promise<unknown>): Promise<number> {
  const from = performance.now();
  await event;
  return performance.now() - from;
}
