import { readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, arch, totalmem, type } from 'node:os';
import { format, resolveConfig } from 'prettier';
import { query, run } from '../../../support/index.js';
import { redisProgram } from '../trial/redis.js';
import type { Server } from '../trial/server.js';

const FILE = 'results.json';
const PACKAGES = [
  'nestjs-pg-queue',
  'graphile-worker',
  'pg-boss',
  'bullmq',
  '@dbos-inc/dbos-sdk',
  'pg-listen',
  '@keyv/postgres',
  '@keyv/redis',
  'rate-limiter-flexible',
  '@nest-lab/throttler-storage-redis',
  'pg',
];

export interface RowResult {
  /** By side: each figure's value in each round. */
  sides: Record<string, Record<string, number[]>>;
  /** The sides that threw, each with its error. */
  failures: string[];
  /** How long its rounds took, with their set-up. */
  seconds: number;
}

export type Results = Record<string, RowResult>;

export interface WholeRun {
  /** The day, the hardware and the versions. */
  environment: string;
  rows: Results;
}

export function readResults(): WholeRun {
  return JSON.parse(readFileSync(FILE, 'utf8')) as WholeRun;
}

export function saveResults(wholeRun: WholeRun): Promise<void> {
  return writeFormatted(FILE, JSON.stringify(wholeRun));
}

/** Writes a file as the repository's format check wants it. */
export async function writeFormatted(filepath: string, text: string): Promise<void> {
  writeFileSync(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));
}

export async function describeEnvironment(server: Server, flushMs: number): Promise<string> {
  const [postgres] = await query<{ server_version: string }>(
    server.cluster.url,
    'SHOW server_version',
  );
  const redis = await run(await redisProgram(), ['--version']);
  const packages = PACKAGES.map((name) => {
    const manifest = readFileSync(`node_modules/${name}/package.json`, 'utf8');
    return `${name} ${(JSON.parse(manifest) as { version: string }).version}`;
  });
  const parts = [
    `${availableParallelism()} ${arch()} cores`,
    `${Math.round(totalmem() / 2 ** 30)} GB of memory`,
    `a disk that flushes in ${Math.round(flushMs * 1000)} µs`,
    type(),
    `Node ${process.versions.node}`,
    `Postgres ${postgres!.server_version.split(' ')[0]}`,
    `Redis ${/v=(\S+)/.exec(redis.stdout)![1]}`,
    ...packages,
  ];
  return `Measured in one run on ${new Date().toISOString().slice(0, 10)}: ${parts.join(', ')}.`;
}
