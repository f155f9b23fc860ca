// What tsc leaves undone: it cannot mark a folder as CommonJS, it keeps the names of the workspace's
// packages, which users do not install, and an incremental build keeps the output of deleted sources.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { sourceByName } from './typescript/settings.js';
import { writeIfChanged } from './write-if-changed.js';

const OUTPUT = /\.(js|d\.ts)$/;

function withRelativeImports(code, source) {
  return code.replace(/(?<=['"])@pg-queue\/[\w/-]+(?=['"])/g, (name) =>
    relative(dirname(source), sourceByName[name]).replaceAll(sep, '/').replace(/\.ts$/, '.js'),
  );
}

for (const build of ['dist/esm', 'dist/cjs']) {
  for (const file of readdirSync(build, { recursive: true }).filter((file) => OUTPUT.test(file))) {
    const source = join('packages', file.replace(OUTPUT, '.ts'));
    const path = join(build, file);
    if (!existsSync(source)) rmSync(path);
    else writeIfChanged(path, withRelativeImports(readFileSync(path, 'utf8'), source));
  }
}
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
