// Compiles the packages into dist/esm and dist/cjs, as one program, since each reads the others.
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { sourceByName } from './typescript/settings.js';

/** Users install one package, so in the builds the workspace's packages are folders side by side. */
function withRelativeImports(code, source) {
  return code.replace(/(?<=['"])@pg-queue\/[\w/-]+(?=['"])/g, (imported) =>
    relative(dirname(source), sourceByName[imported]).replaceAll(sep, '/').replace(/ts$/, 'js'),
  );
}

function build(folder, flags, ownUrl) {
  rmSync(folder, { recursive: true, force: true });
  const tsc = ['node_modules/@typescript/native/bin/tsc', '-p', 'tsconfig.build.json'];
  const { status } = spawnSync(process.execPath, [...tsc, '--outDir', folder, ...flags], {
    stdio: 'inherit',
  });
  if (status !== 0) process.exit(1);
  for (const file of readdirSync(folder, { recursive: true })) {
    if (!/\.[jt]s$/.test(file)) continue;
    const code = readFileSync(join(folder, file), 'utf8').replaceAll('import.meta.url', ownUrl);
    writeFileSync(join(folder, file), withRelativeImports(code, join('packages', file)));
  }
}

build('dist/esm', [], 'import.meta.url');
build(
  'dist/cjs',
  ['--module', 'commonjs', '--moduleResolution', 'bundler'],
  "require('node:url').pathToFileURL(__filename).href",
);
// Tells Node that these .js files are CommonJS, although the package's type is "module".
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
