import { fileURLToPath } from 'node:url';
import { createDatabase, startProgram } from '../support/index.js';

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

test('the testing module works under Vitest', async () => {
  const db = await createDatabase();
  const vitest = startProgram(process.execPath, {
    args: [here('../../node_modules/vitest/vitest.mjs'), 'run', '--no-cache'],
    cwd: here('fixtures'),
    env: { DATABASE_URL: db.directUrl, NO_COLOR: '1' },
  });
  const { code } = await vitest.exited;
  expect(vitest.output).toMatch(/Tests +2 passed/);
  expect(code).toBe(0);
}, 180_000);
