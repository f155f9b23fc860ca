import { BatchSender } from './batch-sender.js';

test('a full backlog refuses further calls, and a failed batch frees it', async () => {
  const down = new Error('down');
  const sender = new BatchSender({ query: () => Promise.reject(down) });
  const payload = 'x'.repeat(7000);
  const calls = await Promise.allSettled(
    Array.from({ length: 10_000 }, () => sender.send('a', payload)),
  );
  expect(calls[0].reason).toBe(down);
  expect(calls.at(-1).reason).toMatchObject({ code: 'BACKLOG_FULL' });
  await sender.flush();
  await expect(sender.send('a', payload)).rejects.toBe(down);
});
