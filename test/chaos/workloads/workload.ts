import type { Type } from '@nestjs/common';
import type { HandlerOptions, Job, QueueService } from 'nestjs-pg-queue';
import type { TestApp } from '../../support/nest-app.js';
import type { Producer } from '../agent/producer.js';
import type { Payload } from '../ledger/entries.js';
import type { Invariants } from '../ledger/invariant.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Random } from '../random.js';

export interface RunTools {
  run: string;
  /** Whether the run has faults that lose commits. */
  losesCommits: boolean;
  ledger: Ledger;
  queue: Promise<QueueService>;
  /** Throws if the payload says that this attempt fails. */
  failAsPlanned(): void;
  /** Ends the run in the ledger before a `job.sleep`, which may never return. A later end replaces it. */
  maySleep(): void;
}

/** One queue of the run: how its jobs are made and worked, and what must hold of them. */
export interface Workload {
  queue: string;
  options?: HandlerOptions;
  /** Goes on the handler, beside `@JobHandler`. */
  decorator?: MethodDecorator;
  /** Further providers of each worker. */
  providers?: Type[];
  /** The mean time between one producer's rounds, given its share of the run's rate. */
  everyMs?(jobsPerSecond: number): number;
  produce?(producer: Producer): Promise<unknown>;
  work?(job: Job<Payload>, tools: RunTools): Promise<unknown>;
  /** Runs once in each process, after its boot. */
  follow?(app: TestApp, ledger: Ledger): void;
  invariants?: Invariants;
}

/** A plan for jobs that take a moment, of which some fail once. */
export function briefWork(random: Random): () => Partial<Payload> {
  return () => ({ workMs: random.between(1, 30), fails: random.oneIn(8) ? 'once' : undefined });
}
