import { existsSync, readFileSync, writeFileSync } from 'node:fs';

/** An untouched file keeps incremental builds, and tests that are reading it, undisturbed. */
export function writeIfChanged(path, text) {
  if (!existsSync(path) || readFileSync(path, 'utf8') !== text) writeFileSync(path, text);
}
