import { setTimeout as sleep } from 'node:timers/promises';
import { type Job, PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { Random } from '../chaos/random.js';
import { brokenInvariants, createDatabase, eventually, times } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

// Generated families of workflows and digests meet deadlines, cancels, deletes, redrives and lost processes.
// Their effects are rows that commit with their steps, so the table `effect` is the truth, in its order.

interface Plan {
  name: string;
  hasUndo: boolean;
  children: { plan: Plan; deadline?: number }[];
  failFast: boolean;
  undoesChildren: boolean;
  then: 'complete' | 'fail' | 'park' | 'sleep' | 'work';
}

function planOf(random: Random, name: string, depth = 0): Plan {
  return {
    name,
    hasUndo: !random.oneIn(4),
    children: times(random.between(depth ? 0 : 1, [3, 2, 0][depth]), (n) => ({
      plan: planOf(random, `${name}.${n}`, depth + 1),
      deadline: random.oneIn(5) ? random.between(0, 600) : undefined,
    })),
    failFast: random.oneIn(2),
    undoesChildren: random.oneIn(2),
    then: random.pick(['complete', 'complete', 'fail', 'park', 'sleep', 'work']),
  };
}

const db = await createDatabase();
await db.query('create table effect (position serial, name text, what text)');
const write = (name, what) => (manager) =>
  manager.query('insert into effect (name, what) values ($1, $2)', [name, what]);
/** By the parent's name: the states that its `compensate` was told. */
const told = new Map<string, string[]>();

async function family(job: Job<Plan>) {
  const { name, hasUndo, children, failFast, undoesChildren, then } = job.payload;
  const compensate = (_, manager) => write(name, 'undo')(manager);
  await job.step('do', write(name, 'do'), { transaction: true, ...(hasUndo && { compensate }) });
  await job.children(
    'all',
    children.map(({ plan, deadline }) => ({ queue: 'family', payload: plan, deadline })),
    {
      failFast,
      compensate: undoesChildren
        ? (outcomes) =>
            told.set(
              name,
              outcomes.map(({ state }) => state),
            )
        : undefined,
    },
  );
  if (then === 'fail') throw new PermanentError('planned');
  if (then === 'park') await job.receive('go', { timeout: 500 });
  if (then === 'sleep') await job.sleep('nap', 150);
  if (then === 'work') await job.step('work', () => sleep(150));
  return job.completeWith(write(name, 'complete'));
}

async function digest(job: Job) {
  for (const n of [1, 2])
    if (!(await job.receive(`${n}`, { names: ['event'], timeout: 50 }))) return;
}

const { app, queue, dataSource } = await startApp(db, {
  lease: '3s',
  defaults: { backoff: { type: 'fixed', delay: 10 } },
  providers: [handler('family', family), handler('digest', digest)],
});
const admin = app.get(QueueAdmin);
const refusable = (call: Promise<unknown>) =>
  call.catch((error) => expect(error.code).toBe('INVALID_STATE'));

const SEEDS = Number(process.env.SEEDS ?? 2);

test.each(times(SEEDS, (n) => n + 1))(
  'seed %i keeps every promise',
  async (seed) => {
    const random = new Random(`${seed}`);
    const roots = times(8, (n) => planOf(random, `${seed}/${n}`));
    const sent: string[] = [];
    const some = async (name) => {
      const jobs = await db.query(
        `select id::text from pgqueue.jobs where queue = $1 and state <> 'completed' and compensates_id is null`,
        [name],
      );
      return jobs.length > 0 ? random.pick(jobs).id : '0';
    };
    const send = async (manager?) => {
      const event = `${seed}/${sent.length}`;
      sent.push(event);
      const orEnqueue = { payload: null, deadline: random.oneIn(4) ? 100 : undefined };
      const job = { queue: 'digest', key: `${random.between(1, 2)}` };
      expect(await queue.sendTo(job, 'event', event, { orEnqueue, manager })).toBe(true);
    };
    const OPERATIONS = [
      () => send(),
      () => dataSource.transaction((manager) => send(manager).then(() => sleep(80))),
      async () => admin.cancel(await some('digest')),
      async () => admin.cancel(await some('family')),
      async () => refusable(admin.delete(await some('family'))),
      async () => refusable(admin.retry(await some('family'))),
    ];

    for (const plan of roots) {
      await queue.enqueue('family', plan, {
        deadline: random.oneIn(4) ? random.between(100, 900) : undefined,
      });
      for (let count = 0; count < 4; count++)
        await Promise.all([random.pick(OPERATIONS)(), sleep(random.between(0, 60))]);
      // To the database this is a crash, and the process goes on under a new lease.
      if (plan === roots[4]) await db.query('update pgqueue.process set lost = true');
      expect(await brokenInvariants(db)).toEqual([]);
    }
    const left = `select id, gate from pgqueue.job union all select job_id, move from pgqueue.job_hint`;
    await eventually(async () => expect(await db.query(left)).toEqual([]), { timeout: 60_000 });
    expect(await brokenInvariants(db)).toEqual([]);
    expect(
      await db.query('select errors from pgqueue.dead_job where compensates_id is not null'),
    ).toEqual([]);

    const effects = await db.query('table effect order by position');
    const of = ({ name }: Plan) => effects.filter((effect) => effect.name === name);
    const hasCompleted = (plan: Plan) => of(plan).some(({ what }) => what === 'complete');
    const judge = (plan: Plan) => {
      const { name, hasUndo, children } = plan;
      const story = of(plan)
        .map(({ what }) => what)
        .join();
      expect([name, story]).toEqual([
        name,
        expect.stringMatching(hasUndo ? /^(do,(complete|undo))?$/ : /^(do(,complete)?)?$/),
      ]);
      const undoneAt = of(plan).find(({ what }) => what === 'undo')?.position ?? Infinity;
      expect(
        children.flatMap(({ plan }) => of(plan)).filter(({ position }) => position > undoneAt),
      ).toEqual([]);
      if (told.has(name))
        expect([name, told.get(name).map((state) => state === 'completed')]).toEqual([
          name,
          children.map(({ plan }) => hasCompleted(plan)),
        ]);
      for (const { plan } of children) judge(plan);
    };
    roots.forEach(judge);

    const heard = await db.query(
      `select result #>> '{}' as event from pgqueue.step where message_name = 'event'
     union all select payload #>> '{}' from pgqueue.message where misses >= 2`,
    );
    expect(
      heard
        .map(({ event }) => event)
        .filter((event) => event.startsWith(`${seed}/`))
        .sort(),
    ).toEqual(sent.sort());
  },
  120_000,
);
