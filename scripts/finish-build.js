// What tsc leaves undone: it cannot mark a folder as CommonJS, and an incremental build keeps the
// output of sources that were deleted.
import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const OUTPUT = /\.(js|d\.ts)$/;

for (const build of ['dist/esm', 'dist/cjs']) {
  for (const file of readdirSync(build, { recursive: true })) {
    const source = join('packages', file.replace(OUTPUT, '.ts'));
    if (OUTPUT.test(file) && !existsSync(source)) rmSync(join(build, file));
  }
}
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
