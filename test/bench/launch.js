// Runs on any supported Node: prepares the benchmark, then hands over to its own Node 22.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import process from 'node:process';
import { fileURLToPath, URL } from 'node:url';

function run(program, ...args) {
  const { status, error } = spawnSync(program, args, { stdio: 'inherit' });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}

const args = process.argv.slice(2);
process.chdir(fileURLToPath(new URL('.', import.meta.url)));

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
if (!Object.keys(dependencies).every((name) => existsSync(`node_modules/${name}`))) {
  run('npm', 'ci', '--loglevel=error');
}
// Linked here because a "file:" dependency would copy the root's manifest into this lock file.
if (!existsSync('node_modules/nestjs-pg-queue')) {
  symlinkSync('../../..', 'node_modules/nestjs-pg-queue');
}
if (!args.some((arg) => ['--no-build', '--render', '--help', '-h'].includes(arg))) {
  run('npm', 'run', '--silent', '--prefix', '../..', 'build');
}
if (!existsSync('dist/prisma/generated')) {
  // Node 22 runs the generated TypeScript as it is.
  const schema = readFileSync('../fixtures/layers/schema.prisma', 'utf8').replace('"js"', '"ts"');
  mkdirSync('dist/prisma', { recursive: true });
  writeFileSync('dist/prisma/schema.prisma', schema);
  // Prisma would fetch a schema engine that `generate` never runs, and look for updates.
  Object.assign(process.env, {
    PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
    CHECKPOINT_DISABLE: '1',
  });
  run('../../node_modules/.bin/prisma', 'generate', '--schema', 'dist/prisma/schema.prisma');
}
run(process.execPath, '../../node_modules/@typescript/native/bin/tsc', '--noCheck');
run('node_modules/.bin/node', 'dist/bench/src/main.js', ...args);
