import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The folder of this checkout. */
export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The text of a file, by its path in the checkout. */
export function readSource(path: string): string {
  return readFileSync(join(ROOT, path), 'utf8');
}

/** The first code block of a language under a heading of a page in docs/. */
export function example(page: string, heading: string, language: string): string {
  const block = new RegExp(`# ${heading}\n[^]*?\`\`\`${language}\n([^]*?)\`\`\``);
  return block.exec(readSource(`docs/${page}`))![1]!;
}
