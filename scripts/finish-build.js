// Tells Node that the .js files of dist/cjs are CommonJS, although the package's type is "module".
import { writeFileSync } from 'node:fs';

writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
