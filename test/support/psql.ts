import { join } from 'node:path';
import { ensurePostgres } from './cluster.js';
import { run } from './programs.js';

/** Runs a script in psql, which stops at the first error, and gives the rows that it printed. */
export async function psql(url: string, script: string): Promise<string[]> {
  const args = ['-XqAt', '-v', 'ON_ERROR_STOP=1', '-d', url];
  const running = run(join(await ensurePostgres(), 'psql'), args);
  running.child.stdin!.on('error', () => undefined).end(script);
  return (await running).stdout.split('\n').filter(Boolean);
}
