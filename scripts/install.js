// Installs the dependencies when they are missing or older than the lock file, so that a fresh
// clone needs only one command.
import { spawnSync } from 'node:child_process';
import { lstatSync, statSync } from 'node:fs';

const optional = { throwIfNoEntry: false };
// A linked node_modules belongs to another checkout.
const linked = lstatSync('node_modules', optional)?.isSymbolicLink();
const installedAt = statSync('node_modules/.package-lock.json', optional)?.mtimeMs ?? 0;

if (!linked && installedAt < statSync('package-lock.json').mtimeMs) {
  console.log('Installing the dependencies...');
  const flags = ['--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
  process.exitCode = spawnSync('npm', ['ci', ...flags], { stdio: 'inherit' }).status ?? 1;
}
