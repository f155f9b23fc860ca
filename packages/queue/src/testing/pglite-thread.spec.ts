import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MessageChannel } from 'node:worker_threads';
import { startPglite } from './pglite-thread.js';

const PGLITE = createRequire(import.meta.url).resolve('@electric-sql/pglite');
const folder = mkdtempSync(join(tmpdir(), 'pglite-'));
afterAll(() => rmSync(folder, { recursive: true }));

/** Boots a thread, and gives the name of the thread that installed its data. */
async function installerOf(name, cacheFile, entry = PGLITE) {
  const install = `create schema own; create table own.installer as select '${name}' as name`;
  const thread = startPglite({ entry, cacheFile, install, schema: 'own' });
  const { port1, port2 } = new MessageChannel();
  thread.postMessage(port2, [port2]);
  port1.postMessage({ text: 'table own.installer' });
  const [{ rows, error }] = await once(port1, 'message');
  await thread.terminate();
  return error?.message ?? rows[0][0];
}

test('threads that find the cache damaged each install, and leave one whole file', async () => {
  const file = join(folder, 'cache');
  writeFileSync(file, 'half a file');
  expect(await Promise.all(['a', 'b'].map((name) => installerOf(name, file)))).toEqual(['a', 'b']);
  expect(readdirSync(folder)).toEqual(['cache']);
  expect(await installerOf('c', file)).toMatch(/^[ab]$/);
}, 180_000);

test('a cache that cannot be written only costs time', async () => {
  expect(await installerOf('a', join(PGLITE, 'below-a-file/cache'))).toBe('a');
}, 180_000);

test('a PGlite that does not load fails each statement with the reason', async () => {
  const absent = join(folder, 'absent');
  expect(await installerOf('a', absent, absent)).toMatch(/PGlite failed.*Cannot find module/);
});
