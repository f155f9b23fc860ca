// Compiles the app in the current folder with its own TypeScript, and prints the errors as JSON.
// Other libraries' declarations are not checked, which would take most of tsc's time.
import { createRequire } from 'node:module';
import { resolve } from 'node:path';

const ts = createRequire(resolve('package.json'))('typescript');
const { options, fileNames } = ts.getParsedCommandLineOfConfigFile('tsconfig.json', {}, ts.sys);
const program = ts.createProgram(fileNames, options);
const ours = program
  .getSourceFiles()
  .filter(({ fileName }) => !/node_modules\/(?!nestjs-pg-queue\/)/.test(fileName));
const errors = [
  ...program.getOptionsDiagnostics(),
  ...program.getSyntacticDiagnostics(),
  ...ours.flatMap((file) => program.getSemanticDiagnostics(file)),
  ...fileNames.flatMap((name) => program.emit(program.getSourceFile(name)).diagnostics),
];
const host = ts.createCompilerHost(options);
console.log(JSON.stringify(errors.map((error) => ts.formatDiagnostic(error, host))));
