// Runs every spec, then the integration specs again through PgBouncer, and totals both runs.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';

const REPORT = '.nx/jest-report.json';
const LONGEST_FAILURE = 2000;
/** These connect only to Postgres itself, so a run through PgBouncer would repeat the first. */
const NEVER_POOLED = ['enqueue-latin1', 'enqueue-small-heap'];
const filters = process.argv.slice(2);
const total = { passed: 0, failed: 0 };
const failures = [];

function jest(args, env) {
  rmSync(REPORT, { force: true });
  const command = ['run', '--silent', 'jest', '--', '--json', `--outputFile=${REPORT}`, ...args];
  const run = spawnSync('npm', command, { stdio: 'inherit', env: { ...process.env, ...env } });
  const report = existsSync(REPORT) ? JSON.parse(readFileSync(REPORT, 'utf8')) : undefined;
  const failed = report ? report.numFailedTests + report.numRuntimeErrorTestSuites : 0;
  total.passed += report?.numPassedTests ?? 0;
  total.failed += Math.max(failed, run.status === 0 ? 0 : 1);
  for (const { name, status, message } of report?.testResults ?? []) {
    if (status === 'failed') failures.push(`FAIL ${name}\n${message.slice(0, LONGEST_FAILURE)}\n`);
  }
}

mkdirSync('.nx', { recursive: true });
jest(filters);
if (filters.length === 0) {
  console.log('\nThe integration specs again, through PgBouncer in transaction mode:');
  jest(['test/integration/', '--testPathIgnorePatterns', ...NEVER_POOLED], { TEST_POOLER: '1' });
}

writeFileSync('.nx/test-failures', failures.join(''));
writeFileSync('.nx/test-totals', `${total.passed} ${total.failed}\n`);
console.log(`${total.passed} passed, ${total.failed} failed`);
process.exitCode = total.failed === 0 ? 0 : 1;
