import { createDatabase } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { cliFor } from './cli-harness.js';

const db = await createDatabase();
const { queue } = await startApp(db, {
  pollInterval: '1h',
  providers: [handler('approval', (job: any) => job.receive('approved'))],
});
const cli = cliFor(db.url);

test('a message reaches a job by its key, and one for a job that has ended fails', async () => {
  const { id } = await queue.enqueue('approval', null, { unique: 'k' });
  const sent = await cli.json(
    'send-to',
    '--queue',
    'approval',
    '--key',
    'k',
    'approved',
    '{"by": "Zoë"}',
  );
  expect(sent).toEqual({ sent: true });
  expect(await queue.result(id)).toEqual({ name: 'approved', payload: { by: 'Zoë' } });
  expect(await cli.run('send-to', id, 'approved')).toMatchObject({ code: 2 });
  expect(await cli.run('send-to', id, 'approved', 'null')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('has ended'),
  });
});
