// `npm run test:changed [-- BASE]`: the quick specs of what differs from BASE, committed or not.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { selectSpecs } from './select-specs.js';

const base = process.argv[2] ?? 'main';
const git = (command, ...args) =>
  execFileSync('git', [command, '-z', ...args], { encoding: 'utf8' })
    .split('\0')
    .filter(Boolean);

const untracked = git('ls-files', '--others', '--exclude-standard');
const changed = [...git('diff', '--name-only', '--merge-base', base, '--'), ...untracked];
const all = [...git('ls-files'), ...untracked].filter(
  (file) => file.endsWith('.spec.ts') && existsSync(file),
);
const specs = selectSpecs(changed, all, (spec) => readFileSync(spec, 'utf8'));

console.log(
  `Files that differ from ${base}: ${changed.length}. Their quick specs: ${specs.length}.`,
);
if (specs.length > 0) {
  const command = ['run', '--silent', 'jest', '--', '--runTestsByPath', ...specs];
  process.exitCode = spawnSync('npm', command, { stdio: 'inherit' }).status ?? 1;
}
