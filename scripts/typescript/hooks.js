import { transformSync } from '@swc/core';
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { sourceByName, swcOptions } from './settings.js';

const root = new URL('../../', import.meta.url);

/** Sends the names of packages, and `./file.js`, to their TypeScript source. */
export function resolve(specifier, context, next) {
  if (Object.hasOwn(sourceByName, specifier)) {
    return { url: new URL(sourceByName[specifier], root).href, shortCircuit: true };
  }
  if (/^\..*\.js$/.test(specifier) && !context.parentURL.includes('/node_modules/')) {
    const source = new URL(specifier.replace(/js$/, 'ts'), context.parentURL);
    if (existsSync(source)) return { url: source.href, shortCircuit: true };
  }
  return next(specifier, context);
}

/** Compiles a TypeScript file as it is imported. */
export function load(url, context, next) {
  if (!url.endsWith('.ts')) return next(url, context);
  const filename = fileURLToPath(url);
  const { code } = transformSync(readFileSync(filename, 'utf8'), { ...swcOptions, filename });
  return { format: 'module', source: code, shortCircuit: true };
}
