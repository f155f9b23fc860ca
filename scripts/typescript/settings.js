// How TypeScript runs without a build: shared by Jest and by the loader for plain Node.
import { readFileSync } from 'node:fs';
import { posix } from 'node:path';

/** The SWC options that match tsconfig.base.json. */
export const swcOptions = {
  swcrc: false,
  sourceMaps: 'inline',
  module: { type: 'es6' },
  jsc: {
    target: 'es2023',
    parser: { syntax: 'typescript', decorators: true },
    transform: { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields: true },
  },
};

const { compilerOptions } = JSON.parse(
  readFileSync(new URL('../../tsconfig.base.json', import.meta.url), 'utf8'),
);

/** Each name that a package is imported by, and its source, relative to the repository. */
export const sourceByName = Object.fromEntries(
  Object.entries(compilerOptions.paths).map(([name, [path]]) => [name, posix.normalize(path)]),
);

/** The same, for only the names that users import. */
export const entryPoints = Object.fromEntries(
  Object.entries(sourceByName).filter(([name]) => name.startsWith('nestjs-pg-queue')),
);
