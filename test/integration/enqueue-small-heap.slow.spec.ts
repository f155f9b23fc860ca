import { createDatabase, startProcess } from '../support/index.js';

test('on a 256 MB heap, a call that is too large is refused and one that fits is sent', async () => {
  const db = await createDatabase();
  const child = startProcess(new URL('fixtures/large-call.ts', import.meta.url), {
    env: { DATABASE_URL: db.directUrl, NODE_OPTIONS: '--max-old-space-size=256' },
  });
  await child.until(() => child.messages.length > 0, { timeout: 150_000 });
  expect(child.messages[0]).toEqual({
    many: 'PAYLOAD_TOO_LARGE',
    notAscii: 'PAYLOAD_TOO_LARGE',
    flow: 'PAYLOAD_TOO_LARGE',
    pastTheHeap: 'PAYLOAD_TOO_LARGE',
    fitting: 70,
  });
}, 180_000);
