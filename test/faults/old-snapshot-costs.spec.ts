import { QueueAdmin } from 'nestjs-pg-queue';
import { session } from '../support/index.js';
import { ClaimRig } from './claim-rig.js';

const rig = await ClaimRig.start();
const admin = rig.app.app.get(QueueAdmin);
await session(rig.db.directUrl, 'begin isolation level repeatable read; select 1');

const ENTRIES = `
  select sum(pg_stat_get_xact_tuples_returned(oid) + pg_stat_get_xact_blocks_fetched(oid))::int from pg_class
  where relnamespace = 'pgqueue'::regnamespace`;

/** The rows and buffers that `work` reads. */
async function costOf(work) {
  await rig.client.query('begin');
  const before = await rig.value(ENTRIES);
  await work();
  const after = await rig.value(ENTRIES);
  await rig.client.query('commit');
  return after - before;
}

/** Compares the first 50 of 500 steps with the last 50. */
async function expectSteadyCost(step, mostTimes = 2) {
  const costs = [0, 0];
  for (let done = 0; done < 500; done++) {
    // Autovacuum would do this at some point, and the plans that follow must be as good.
    if (done === 200) await rig.db.query('analyze');
    if (done >= 50 && done < 450) await step();
    else costs[done < 50 ? 0 : 1] += await costOf(step);
  }
  expect(costs[1]).toBeLessThan(mostTimes * costs[0]);
}

const readOne = (queue) => async () =>
  expect(
    await rig.value(`select count(pgqueue.complete_job(receipt))::int from pgqueue.read_jobs($1)`, [
      queue,
    ]),
  ).toBe(1);

test.each([
  ['plain', `'{}'`],
  ['grouped', `jsonb_build_object('group', 'g' || n % 3)`],
  ['with priorities', `jsonb_build_object('priority', n % 3)`],
])(
  'under an old snapshot, a late read of a queue (%s) costs what an early one did',
  async (queue, options) => {
    await rig.value(`select pgqueue.enqueue($1, '1', ${options}) from generate_series(1, 500) n`, [
      queue,
    ]);
    await expectSteadyCost(readOne(queue));
  },
);

test('a read that finds nothing at its bookmark finds the job behind it', async () => {
  await rig.value(`select pgqueue.enqueue('plain', '1') from generate_series(1, 2)`);
  await readOne('plain')();
  await readOne('plain')();
  await rig.value(`select pgqueue.enqueue('plain', '1', '{"runAt": "2020-01-01T00:00:00Z"}')`);
  await readOne('plain')();
});

test.each([
  ['rateLimit', ''],
  ['groupRateLimit', `'group_key', 'g'`],
])(
  'under an old snapshot, a late claim with a %s costs what an early one did',
  async (limit, options) => {
    await admin.resetLimits('work');
    await admin.setLimits('work', {
      [limit]: [
        { max: 1e6, per: '1d' },
        { max: 1e6, per: 500, name: 'api' },
      ],
    });
    await rig.enqueue(500, options);
    await expectSteadyCost(() => rig.work(1, 1));
  },
);

describe('under an old snapshot, an ordering key', () => {
  beforeAll(() => admin.resetLimits('work'));

  test('with a backlog costs no more for its late jobs', async () => {
    await rig.enqueue(500, `'ordering_key', 'backlog'`);
    await expectSteadyCost(() => rig.work(1, 1));
  });

  test('that gets its jobs one by one costs no more for the late ones', async () => {
    await expectSteadyCost(async () => {
      await rig.enqueue(1, `'ordering_key', 'trickle'`);
      await rig.work(1, 1);
    });
  });

  test('runs a job that committed behind its cursor before one enqueued after that', async () => {
    const enqueue = `select pgqueue.enqueue('work', '1', '{"orderingKey": "trickle"}')::text as id`;
    const slow = await session(rig.db.directUrl, 'begin');
    const [{ id: late }] = (await slow.client.query(enqueue)).rows;
    await rig.value(enqueue);
    const head = await rig.claim(1);
    await slow.client.query('commit');
    const next = await rig.value(enqueue);
    await rig.complete(head);
    for (const id of [late, next]) {
      const claimed = await rig.claim(2);
      expect(claimed.ids).toEqual([id]);
      await rig.complete(claimed);
    }
  });
});

describe('under an old snapshot', () => {
  /** Has the rig's worker run a new job that makes children and parks, and gives its id. */
  async function parentOf(steps: string[], size: number) {
    await rig.enqueue(1);
    const { ticket, ids } = await rig.claim(1);
    for (const step of steps) {
      await rig.value(
        `select pgqueue.enqueue_children(json_agg(n), jsonb_agg(jsonb_build_object(
           'queue', 'child', 'parent_id', id, 'parent_step', $2::text, 'process', process_id, 'ticket', ticket
         )), null) from pgqueue.job, generate_series(1, $3) n where id = $1`,
        [ids[0], step, size],
      );
    }
    await rig.value(
      `select pgqueue.record_outcomes(process_id, $1, '{}', null, $2, $1, null, '{1}') from pgqueue.job where id = $3`,
      [[ticket], { [ids[0]]: { parked: true } }, ids[0]],
    );
    return ids[0];
  }

  test('a late child costs its parent what an early one did', async () => {
    const parent = await parentOf(['all'], 500);
    await expectSteadyCost(readOne('child'));
    expect((await admin.getJob(parent)).children).toMatchObject({ completed: 500 });
    await rig.work(1, 1);
  });

  test('a late workflow costs no more to wake than an early one', async () => {
    await rig.enqueue(500);
    const { ticket, ids } = await rig.claim(500);
    await rig.value(
      `select pgqueue.record_outcomes(process_id, $1, '{}', null, $2, $1, null, '{500}') from pgqueue.job where id = $3`,
      [[ticket], Object.fromEntries(ids.map((id) => [id, { parked: true }])), ids[0]],
    );
    // lane_front reads spans of time, so how many entries its last one holds depends on the machine's pace.
    await expectSteadyCost(async () => {
      await rig.value('select pgqueue.unpark_jobs($1)', [[ids.pop()]]);
      await rig.enqueue(1);
      await rig.work(2, 2);
    }, 4);
  });
});
