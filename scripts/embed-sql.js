// Turns the engine's .sql files into two modules: their text, so that the package reads no files at
// run time and survives bundlers, and their functions' signatures, which type each call.
import { readdirSync, readFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { writeIfChanged } from './write-if-changed.js';

const source = fileURLToPath(new URL('../packages/queue/src', import.meta.url));
const FUNCTION =
  /^create or replace function pgqueue\.(\w+)\(([^$]*?)\)\s*(?:returns (\w+)[^$]*?)?^language \w+( stable\b)?/gm;

const files = readdirSync(source, { recursive: true })
  .filter((path) => path.endsWith('.sql'))
  .map((path) => path.replaceAll(sep, '/'))
  .sort()
  .map((path) => [path, readFileSync(join(source, path), 'utf8').replace(/\r\n?/g, '\n')]);

/** Gives `p_keep_ms bigint default null` as `['keepMs', 'bigint?']`, and nothing for an output. */
function parameterOf(text) {
  const [, mode, name, type, rest] = /^\s*(out |inout )?\s*(\S+) (\S+)(.*)/s.exec(text) ?? [];
  if (!name || mode === 'out ') return [];
  const camelCase = name.replace(/^p_/, '').replace(/_(.)/g, (_, first) => first.toUpperCase());
  return [[camelCase, rest.includes('default') ? `${type}?` : type]];
}

const signatures = files.flatMap(([, sql]) =>
  Array.from(sql.matchAll(FUNCTION), ([, name, parameters, returns = 'record', stable]) => [
    name,
    {
      parameters: Object.fromEntries(parameters.split(',').flatMap(parameterOf)),
      returns,
      onlyReads: stable !== undefined,
    },
  ]),
);

function write(path, declaration, entries, end) {
  const json = JSON.stringify(Object.fromEntries(entries), null, 2);
  const text = `// Written by scripts/embed-sql.js from the .sql files. Do not edit.\nexport const ${declaration} = ${json}${end}\n`;
  writeIfChanged(join(source, path), text);
}

write('store/schema/sql.generated.ts', 'SQL_FILES: Record<string, string>', files, ';');
write('store/calls/signatures.generated.ts', 'SIGNATURES', signatures, ' as const;');
