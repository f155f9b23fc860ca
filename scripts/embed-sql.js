// Turns the engine's .sql files into a module, so that the package reads no files at run time
// and survives bundlers.
import { readdirSync, readFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { writeIfChanged } from './write-if-changed.js';

const source = fileURLToPath(new URL('../packages/queue/src', import.meta.url));
const target = join(source, 'schema', 'sql.generated.ts');

const files = readdirSync(source, { recursive: true })
  .filter((path) => path.endsWith('.sql'))
  .map((path) => path.replaceAll(sep, '/'))
  .sort()
  .map((path) => [path, readFileSync(join(source, path), 'utf8').replace(/\r\n?/g, '\n')]);

const text = `// Written by scripts/embed-sql.js from the .sql files. Do not edit.
export const SQL_FILES: Record<string, string> = ${JSON.stringify(Object.fromEntries(files), null, 2)};
`;

writeIfChanged(target, text);
