import { startProcess } from '../support/index.js';

const peersOf = (entry: string) =>
  startProcess(new URL('fixtures/lists-loaded-peers.ts', import.meta.url), {
    args: [entry],
  }).message(Array.isArray);

test('only their own entry points load socket.io and GraphQL', async () => {
  expect(await peersOf('nestjs-pg-queue')).toEqual([]);
  expect(await peersOf('nestjs-pg-queue/graphql')).toEqual(['graphql-subscriptions']);
  expect(await peersOf('nestjs-pg-queue/socket.io')).toContain('socket.io-adapter');
});
