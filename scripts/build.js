// Compiles the packages into dist/esm and dist/cjs, as one program, since each reads the others.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import ts from 'typescript';
import { sourceByName } from './typescript/settings.js';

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
  'tsconfig.json',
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

for (const build of ['esm', 'cjs']) rmSync(`dist/${build}`, { recursive: true, force: true });
// Tells Node that these .js files are CommonJS, although the package's type is "module".
write('dist/cjs/package.json', '{ "type": "commonjs" }\n');

const sources = fileNames.filter((path) => relative('.', path).startsWith('packages'));
const program = ts.createProgram(sources, options);
for (const file of sources.map((path) => program.getSourceFile(path))) {
  const { diagnostics } = program.emit(file, writeBothBuilds);
  const errors = [...program.getSyntacticDiagnostics(file), ...diagnostics];
  if (errors.length > 0) {
    console.error(ts.formatDiagnostics(errors, ts.createCompilerHost(options)));
    process.exitCode = 1;
  }
}
