import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, arch, totalmem, type } from 'node:os';
import { format, resolveConfig } from 'prettier';
import { query, run } from '../../../support/index.js';
import type { Timeline } from '../trial/drain.js';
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

export interface SideResult {
  /** Each figure's value in each round. */
  figures: Record<string, number[]>;
  timeline?: Timeline;
}

export interface RowResult {
  sides: Record<string, SideResult>;
  /** The hardware and versions it was measured on. */
  environment?: string;
  /** How long the machine's own disk took to flush. */
  flushMs?: number;
  date?: string;
}

export type Results = Record<string, RowResult>;

export function readResults(): Results {
  return existsSync(FILE) ? (JSON.parse(readFileSync(FILE, 'utf8')) as Results) : {};
}

/** Replaces one row of the committed results. */
export function saveResult(name: string, result: RowResult): Promise<void> {
  return writeFormatted(FILE, JSON.stringify({ ...readResults(), [name]: result }));
}

/** Writes a file as the repository's format check wants it. */
export async function writeFormatted(filepath: string, text: string): Promise<void> {
  writeFileSync(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));
}

/** Whether the hardware, and every version but ours, are still those of a saved result. */
export function isSameEnvironment(saved: RowResult | undefined, environment: string): boolean {
  const current = environment.split(', ');
  const isSame = (part: string): boolean =>
    current.includes(part) || part.startsWith('nestjs-pg-queue ');
  return saved?.environment?.split(', ').every(isSame) ?? false;
}

export async function describeEnvironment(server: Server): Promise<string> {
  const [postgres] = await query<{ server_version: string }>(
    server.cluster.url,
    'SHOW server_version',
  );
  const redis = await run(await redisProgram(), ['--version']);
  const packages = PACKAGES.map((name) => {
    const manifest = readFileSync(`node_modules/${name}/package.json`, 'utf8');
    return `${name} ${(JSON.parse(manifest) as { version: string }).version}`;
  });
  return [
    `${availableParallelism()} ${arch()} cores`,
    `${Math.round(totalmem() / 2 ** 30)} GB of memory`,
    type(),
    `Node ${process.versions.node}`,
    `Postgres ${postgres!.server_version.split(' ')[0]}`,
    `Redis ${/v=(\S+)/.exec(redis.stdout)![1]}`,
    ...packages,
  ].join(', ');
}
