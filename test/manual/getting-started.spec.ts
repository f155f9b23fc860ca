import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { cliFor } from '../integration/cli-harness.js';
import {
  bundled,
  createDatabase,
  createModuleFolder,
  freePort,
  readSource,
  startProcess,
  until,
} from '../support/index.js';

const page = readSource('docs/getting-started.md');
const db = await createDatabase();
process.env.DATABASE_URL = db.directUrl;

const path = createModuleFolder();
for (const [, name, code] of page.matchAll(/```ts\n\/\/ (\S+)\n([^]*?)```/g)) {
  writeFileSync(join(path, name), code);
}

test("the page's commands show what it says", async () => {
  const PORT = String(await freePort());
  const env = { PORT, DATABASE_URL: (await createDatabase()).directUrl };
  const app = startProcess(bundled(pathToFileURL(join(path, 'main.ts'))), { env });
  await app.until(() => fetch(`http://127.0.0.1:${PORT}/health/live`).then(({ ok }) => ok));

  const statuses = [];
  for (const [, route, form] of page.matchAll(/^curl 127.0.0.1:3000(\S+)(?: -d (\S+))?$/gm)) {
    const request = form && { method: 'POST', body: new URLSearchParams(form) };
    statuses.push((await fetch(`http://127.0.0.1:${PORT}${route}`, request)).status);
  }
  expect(statuses).toEqual([200, 201, 201]);
  await app.until(() => app.output.includes('Welcomed ada@example.com'));
  await app.until(() => /Job 2 .* dead/.test(app.output));

  const [list, show] = [...page.matchAll(/^npx pg-queue (.*)/gm)].map(
    ([, line]) =>
      async () =>
        (await cliFor(env.DATABASE_URL).run(...line.split(' '))).stdout,
  );
  await until(async () => (await list()).includes('No such mailbox'));
  expect(await show()).toMatch(/dead[^]*nobody[^]*No such mailbox/);
  await app.kill('SIGTERM');
});

// The page's own test becomes one of this file's.
await import(join(path, 'signup.spec.ts'));
