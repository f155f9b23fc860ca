import { spawnSync } from 'node:child_process';
import { bundled, createDatabase, ROOT, startProcess, startProgram } from '../support/index.js';

const fixture = bundled(new URL('fixtures/ends-by-itself.ts', import.meta.url));
const db = await createDatabase();

test.each(['onModuleInit', 'onApplicationBootstrap'])(
  "the process exits after the app's own %s has thrown",
  async (hook) => {
    const child = startProcess(fixture, { args: [db.directUrl, hook] });
    const { code } = await child.exited;
    expect([code, child.output]).toEqual([0, 'WAIT_TIMEOUT\n']);
  },
);

test('a process that ends while a boot hook waits for a notification says why', async () => {
  const waits = new URL('fixtures/waits-at-boot.ts', import.meta.url);
  const child = startProcess(waits, { args: [db.directUrl] });
  await child.exited;
  expect(child.output).toMatch(/ends before the app has booted.*give that wait a timeout/);
});

// Only Linux has process namespaces, and some hosts forbid them.
const AS_PID_1 = ['--user', '--map-root-user', '--pid', '--fork', '--kill-child'];
const canBePid1 = spawnSync('unshare', [...AS_PID_1, 'true']).status === 0;

(canBePid1 ? test : test.skip)('as PID 1, the process ends though a handler works on', async () => {
  const args = [...AS_PID_1, process.execPath, fixture, db.directUrl, 'a handler'];
  const child = startProgram('unshare', { args, cwd: ROOT });
  const { code } = await child.exited;
  expect([code, child.output]).toEqual([0, 'shut down as pid 1\n']);
});
