import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { createDatabase, ROOT, startProcess, startProgram } from '../support/index.js';

const fixture = new URL('fixtures/ends-by-itself.ts', import.meta.url);
const db = await createDatabase();

test.each(['onModuleInit', 'onApplicationBootstrap'])(
  "the process exits after the app's own %s has thrown",
  async (hook) => {
    const child = startProcess(fixture, { args: [db.directUrl, hook] });
    const { code } = await child.exited;
    expect([code, child.output]).toEqual([0, 'WAIT_TIMEOUT\n']);
  },
);

describe.each(['onModuleInit', 'onApplicationBootstrap'])(
  'an %s that waits only for a notification',
  (hook) => {
    const waits = new URL('fixtures/waits-at-boot.ts', import.meta.url);

    test('keeps the process alive', async () => {
      const child = startProcess(waits, { args: [db.directUrl, hook] });
      await child.until(() => child.output.includes('waiting'));
      await db.query('notify go');
      const { code } = await child.exited;
      expect([code, child.output]).toEqual([0, 'waiting\nbooted\n']);
    });

    test('lets the process end once a hook beside it has thrown', async () => {
      const child = startProcess(waits, { args: [db.directUrl, hook, 'failing neighbour'] });
      const { code } = await child.exited;
      expect([code, child.output]).toEqual([0, 'failed\n']);
    });
  },
);

// Only Linux has process namespaces, and some hosts forbid them.
const AS_PID_1 = ['--user', '--map-root-user', '--pid', '--fork', '--kill-child'];
const canBePid1 = spawnSync('unshare', [...AS_PID_1, 'true']).status === 0;

(canBePid1 ? test : test.skip)('as PID 1, the process ends though a handler works on', async () => {
  const node = [process.execPath, '--import', './scripts/typescript/register.js'];
  const args = [...AS_PID_1, ...node, fileURLToPath(fixture), db.directUrl, 'a handler'];
  const child = startProgram('unshare', { args, cwd: ROOT });
  const { code } = await child.exited;
  expect([code, child.output]).toEqual([0, 'shut down as pid 1\n']);
});
