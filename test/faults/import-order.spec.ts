import { startProcess } from '../support/index.js';

test('every entry loads after a CommonJS package that requires lru-cache', async () => {
  const child = startProcess(new URL('fixtures/imports-after-apollo.ts', import.meta.url));
  await child.message('loaded');
  expect(await child.exited).toMatchObject({ code: 0 });
});
