import { jest } from '@jest/globals';

test('without PGlite the helpers load, and its first use says what to install', async () => {
  const resolve = () => {
    throw new Error('Cannot find module');
  };
  jest.unstable_mockModule('node:module', () => ({ createRequire: () => ({ resolve }) }));
  const { openPglite, warmUpPglite } = await import('./pglite.js');
  warmUpPglite();
  expect(() => openPglite(console, undefined)).toThrow(/npm install .* @electric-sql\/pglite/);
});
