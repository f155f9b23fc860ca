// `node scripts/test.js [FILTER...]` runs the specs, and leaves in .nx their totals, their failures
// and how long each file took. With no filter, those that a pooler can change also run through one.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { relative } from 'node:path';

const REPORT = '.nx/jest-report.json';
const LONGEST_FAILURE = 2000;
const filters = process.argv.slice(2);

mkdirSync('.nx', { recursive: true });
rmSync(REPORT, { force: true });
const { status } = spawnSync(
  'npm',
  ['run', '--silent', 'jest', '--', '--json', `--outputFile=${REPORT}`, ...filters],
  {
    stdio: 'inherit',
    env: { ...(filters.length === 0 && { TEST_POOLER: 'too' }), ...process.env },
  },
);

const report = existsSync(REPORT) ? JSON.parse(readFileSync(REPORT, 'utf8')) : {};
const { numPassedTests = 0, numFailedTests = 0, numRuntimeErrorTestSuites = 0 } = report;
const files = (report.testResults ?? []).map((file) => ({
  ...file,
  name: relative('.', file.name),
}));
const failed = Math.max(numFailedTests + numRuntimeErrorTestSuites, status === 0 ? 0 : 1);

const failures = files
  .filter((file) => file.status === 'failed')
  .map(({ name, message }) => `FAIL ${name}\n${message.slice(0, LONGEST_FAILURE)}\n`);
// A test is skipped only where the machine cannot run it, and that must not pass unseen.
const skips = files.flatMap(({ name, assertionResults }) =>
  assertionResults
    .filter((test) => test.status === 'pending' && !filters.includes('-t'))
    .map((test) => `SKIPPED ${name}: ${test.fullName}\n`),
);
const seconds = (ms) => (ms / 1000).toFixed(1).padStart(7);
const durations = files
  .map(({ name, startTime, endTime }) => ({
    name,
    at: startTime - report.startTime,
    ms: endTime - startTime,
  }))
  .sort((a, b) => b.ms - a.ms)
  .map(({ name, at, ms }) => `${seconds(ms)} ${seconds(Math.max(0, at))}  ${name}\n`);

writeFileSync('.nx/test-durations', ['seconds   start  file\n', ...durations].join(''));
writeFileSync('.nx/test-failures', [...skips, ...failures].join(''));
writeFileSync('.nx/test-totals', `${numPassedTests} ${failed}\n`);
console.log(`${skips.join('')}${numPassedTests} passed, ${failed} failed`);
process.exitCode = failed === 0 ? 0 : 1;
