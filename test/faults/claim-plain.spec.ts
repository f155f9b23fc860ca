import { QueueAdmin } from 'nestjs-pg-queue';
import { allowBroken } from '../support/index.js';
import { ClaimRig } from './claim-rig.js';

// The first test claims as a process that does not exist.
allowBroken('running_job_has_lease');

/** A rig whose next claim has a cursor, and so tries the short way first. */
async function plainRig(): Promise<ClaimRig> {
  const rig = await ClaimRig.start();
  await rig.enqueue(1);
  await rig.complete(await rig.claim(10));
  return rig;
}

test('the short way takes a plain queue, and leaves any other untouched', async () => {
  const rig = await plainRig();
  const { id } = await rig.app.queue.enqueue('work', null);
  const claim = (): Promise<string | null> =>
    rig.value(`select reply from pgqueue.claim_plain(
      -1, 1, 'work', 10, 10, 1000, 20, 0, '{"0": {"turn": "", "lanes": {"": [0, "0"]}}}')`);
  const admin = rig.app.app.get(QueueAdmin);
  await admin.pause('work');
  expect(await claim()).toBeNull();
  await admin.resume('work');
  expect(JSON.parse((await claim())!)[1].map(([taken]) => String(taken))).toEqual([id]);
  await rig.app.close();
});

test.each([
  ['a more urgent job', { priority: -1 }],
  ['a less urgent job', { priority: 1 }],
  ['a grouped job', { group: 'tenant' }],
  ['an ordered job', { orderingKey: 'key' }],
])('a queue that was plain gives %s, also beside one that is due later', async (_, options) => {
  const rig = await plainRig();
  await rig.app.queue.enqueue('work', null, { delay: '1h' });
  const { id } = await rig.app.queue.enqueue('work', null, options);
  expect((await rig.claim(10)).ids).toEqual([id]);
  await rig.app.close();
});

test.each(['[{"a":"\\u0000"}]', ' [ "\\ud83d" ]\n', '[[1]]'])(
  'a single payload is stored as one of many is: %j',
  async (payloads) => {
    const rig = await ClaimRig.start();
    for (const json of [payloads, payloads + ' '.repeat(300)]) {
      await rig.value(`select pgqueue.enqueue_many('work', $1, null, null)`, [json]);
    }
    const [single, listed] = await rig.db.query(
      'select payload::text, payload_bytes from pgqueue.job order by id',
    );
    expect(single).toEqual(listed);
    await rig.app.close();
  },
);
