// Bundles the dashboard's page into a module, so that it needs no file and no CDN at run time.
import { buildSync } from 'esbuild';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { writeIfChanged } from './write-if-changed.js';

const path = (relative) => fileURLToPath(new URL(`../${relative}`, import.meta.url));

const licences = ['preact', 'uplot'].map(
  (name) => `/*! ${name}\n${readFileSync(path(`node_modules/${name}/LICENSE`), 'utf8')}*/`,
);

const { outputFiles } = buildSync({
  entryPoints: [path('packages/dashboard/web/main.tsx')],
  bundle: true,
  minify: true,
  target: 'es2022',
  banner: { js: licences.join('\n') },
  outdir: 'page',
  write: false,
});

// A browser turns CRLF into LF before it checks a script against the policy's hash.
const output = (extension) =>
  JSON.stringify(
    outputFiles.find((file) => file.path.endsWith(extension)).text.replaceAll('\r', ''),
  );

writeIfChanged(
  path('packages/dashboard/src/http/assets.generated.ts'),
  `// Written by scripts/embed-dashboard.js from packages/dashboard/web. Do not edit.
export const SCRIPT: string = ${output('.js')};
export const STYLE: string = ${output('.css')};
`,
);
