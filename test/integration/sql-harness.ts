import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensurePostgres, run } from '../support/index.js';

/** The first code block of a language under a heading of a page in docs/. */
export function example(page: string, heading: string, language: string): string {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8');
  return new RegExp(`# ${heading}\n[^]*?\`\`\`${language}\n([^]*?)\`\`\``).exec(text)![1]!;
}

/** Runs a script in psql, which stops at the first error, and gives the rows that it printed. */
export async function psql(url: string, script: string): Promise<string[]> {
  const args = ['-XqAt', '-v', 'ON_ERROR_STOP=1', '-d', url];
  const running = run(join(await ensurePostgres(), 'psql'), args);
  running.child.stdin!.on('error', () => undefined).end(script);
  return (await running).stdout.split('\n').filter(Boolean);
}
