import type { DataSource, EntityManager } from 'typeorm';
import type { LayerName } from './layers.js';

/** The queue that every row uses. */
export const QUEUE = 'bench';

export interface Payload {
  n: number;
  text?: string;
  /** When the job was due to be enqueued; the handler records how long it waited. */
  sentAt?: number;
  /** Load beside the measured jobs: it is neither counted nor waited for. */
  background?: true;
}

export interface NewJob {
  payload: Payload;
  priority?: number;
  delay?: number;
  unique?: string;
  orderingKey?: string;
  group?: string;
  kind?: string;
}

/** A flow's jobs by name, each with the names it comes after. The last one ends the flow. */
export type Graph = Record<string, string[]>;

export type Handler = (payload: Payload) => unknown;

export interface WorkOptions {
  concurrency: number;
  globalConcurrency?: number;
  groupConcurrency?: number;
  rateLimit?: { max: number; per: number; name?: string };
  /** The rest are understood by our side alone. */
  archive?: boolean;
  requestScoped?: boolean;
  validated?: boolean;
  /** The handler has an interceptor, and a DTO through `ValidationPipe`. */
  enhanced?: boolean;
  traced?: boolean;
  /** Turns the log off. */
  quiet?: boolean;
  /** A tenth of the jobs fail, and their retries fall after the run. */
  failing?: boolean;
  /** Queues with a handler and no jobs, beside the measured one. */
  idleQueues?: number;
  /** Their workers are made by `QueueService.work`, one after another. */
  madeInCode?: boolean;
  /** The measured queue has a handler for each of so many kinds. */
  kinds?: number;
  /** Gives those queues cluster-wide limits. */
  limitIdleQueues?: boolean;
}

export interface Setup {
  side: string;
  url: string;
  /** Set when `url` is a transaction pooler. */
  listenerUrl?: string;
  redisPort?: number;
  /** Set in the rows that compare data layers. */
  layer?: LayerName;
  /** What the queue is for, since pg-boss must know when it creates one. */
  feature?: 'unique' | 'ordering' | 'flow' | 'wake' | 'codec';
}

export interface Producer {
  enqueue(job: NewJob): Promise<unknown>;
  enqueueMany(jobs: NewJob[]): Promise<unknown>;
  /** The app's own, where the library has one. */
  dataSource?: DataSource;
  enqueueIn?(manager: EntityManager, job: NewJob): Promise<unknown>;
  /** In a transaction of the setup's `layer`. */
  enqueueInLayer?(tx: object, job: NewJob): Promise<unknown>;
  enqueueFlow?(graph: Graph): Promise<unknown>;
  close(): Promise<void>;
}

/** One job queue library, behind the calls that the rows need. */
export interface QueueSide {
  producer(): Promise<Producer>;
  work(options: WorkOptions, handler: Handler): Promise<void>;
}

/** One LISTEN/NOTIFY library. */
export interface NotifySide {
  subscribe(channel: string, onMessage: () => void): Promise<unknown>;
  notify(channel: string, payload: string): Promise<unknown>;
}
