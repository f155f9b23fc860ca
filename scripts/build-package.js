// `node scripts/build-package.js NAME` compiles packages/NAME into dist/esm/NAME and dist/cjs/NAME.
// It calls the compiler itself because tsc would also write out every package that this one imports.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import ts from 'typescript';
import { sourceByName } from './typescript/settings.js';

const name = process.argv[2];

/** Users install one package, so in the builds the workspace's packages are folders side by side. */
function withRelativeImports(code, source) {
  return code.replace(/(?<=['"])@pg-queue\/[\w/-]+(?=['"])/g, (imported) =>
    relative(dirname(source), sourceByName[imported]).replaceAll(sep, '/').replace(/ts$/, 'js'),
  );
}

function toCommonJs(code) {
  const compilerOptions = { module: ts.ModuleKind.CommonJS, target: options.target };
  const ownUrl = "require('node:url').pathToFileURL(__filename).href";
  return ts.transpileModule(code.replaceAll('import.meta.url', ownUrl), { compilerOptions })
    .outputText;
}

function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

function writeBothBuilds(output, text) {
  const file = relative('dist/esm', output);
  const code = withRelativeImports(text, join('packages', file));
  write(join('dist/esm', file), code);
  write(join('dist/cjs', file), file.endsWith('.js') ? toCommonJs(code) : code);
}

const { options, fileNames } = ts.getParsedCommandLineOfConfigFile(
  `packages/${name}/tsconfig.json`,
  {
    rootDir: 'packages',
    outDir: 'dist/esm',
    noEmit: false,
    // The typecheck target reports the errors.
    noCheck: true,
    declaration: true,
    stripInternal: true,
  },
  ts.sys,
);

for (const build of ['esm', 'cjs'])
  rmSync(`dist/${build}/${name}`, { recursive: true, force: true });

const program = ts.createProgram(fileNames, options);
for (const file of fileNames.map((path) => program.getSourceFile(path))) {
  const { diagnostics } = program.emit(file, writeBothBuilds);
  const errors = [...program.getSyntacticDiagnostics(file), ...diagnostics];
  if (errors.length > 0) {
    console.error(ts.formatDiagnostics(errors, ts.createCompilerHost(options)));
    process.exitCode = 1;
  }
}
