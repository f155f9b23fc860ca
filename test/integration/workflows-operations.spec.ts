import { Injectable } from '@nestjs/common';
import {
  type EnqueueOptions,
  type Job,
  JobSubscription,
  JobHandler,
  OnJobDead,
  PermanentError,
  QueueAdmin,
} from 'nestjs-pg-queue';
import { dashboardSources } from 'nestjs-pg-queue/dashboard';
import { firstValueFrom } from 'rxjs';
import { QueueEngine } from '@pg-queue/queue';
import { createReads } from '../../packages/dashboard/src/api/reads.js';
import { Redactor } from '../../packages/dashboard/src/redaction/redactor.js';
import { createDatabase, eventually, gate, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

// Every operation is tried on a job that is already in each of the states that workflows bring.
// Each state has queues of its own, so that all states go through an operation side by side.

/** One job in one state. `key` is also its tag and part of its payload. */
interface Cell {
  row: Row;
  id: string;
  queue: string;
  key: string;
  options: EnqueueOptions;
  /** Holds a run, or a compensation, until the operation is over. */
  hold: ReturnType<typeof gate<void>>;
  /** The handler has come to where it holds or fails once. */
  hasArrived: boolean;
  undone: number;
}

interface Row {
  name: string;
  state: 'blocked' | 'scheduled' | 'ready' | 'running' | 'dead' | 'cancelled';
  work(job: Job, cell: Cell): unknown;
  /** Brings about the state, and gives the job's id. By default it only enqueues. */
  make?(cell: Cell): Promise<string>;
  options?: EnqueueOptions;
  limits?: object;
  /** It has no unique key. */
  keyless?: boolean;
  /** It has a step to undo, or is the job that does so. */
  role?: 'undone' | 'undoer';
  /** It has no stored steps, so a replacement keeps its id. */
  unstarted?: boolean;
  /** How far the compensation has come. */
  stage?: 'pending' | 'running' | 'retrying' | 'dead';
  inFlow?: boolean;
  listens?: 'deaths' | 'topic';
}

const DAY_MS = 86_400_000;
/** The payload of a job with nothing to do. */
const IDLE = {};
const receive = (job: Job) => job.receive('go');
const receiveInTime = (job: Job) => job.receive('go', { timeout: '1d' });
const held = (cell: Cell) => ((cell.hasArrived = true), cell.hold);
const fail = (): never => {
  throw new PermanentError('planned');
};
const enqueue = async ({ queue: name, key, options }: Cell, more: EnqueueOptions = {}) =>
  (await queue.enqueue(name, { key }, { ...options, ...more })).id;
const stateOf = async (id: string) =>
  (await sql('select state from pgqueue.jobs where id = $1', id))[0]?.state;
const soon = <T>(condition: () => T | Promise<T>) =>
  until(condition, { interval: 10, timeout: 20_000 });
const reaches = (id: string, state?: string) => soon(async () => (await stateOf(id)) === state);

/** Only a death may put a job into a `dead:` queue. */
async function enqueueByDeath(cell: Cell): Promise<string> {
  await enqueue({ ...cell, queue: cell.queue.replace('dead:', '') }, { tags: [cell.key] });
  const filter = { queue: cell.queue, tag: cell.key };
  return (await soon(async () => (await admin.listJobs(filter)).jobs[0])).id;
}

const RATE = { max: 9999, per: '1h' };
const SHAPES: Record<string, Partial<Row>> = {
  plain: { keyless: true },
  grouped: {
    options: { group: 'g' },
    limits: { groupConcurrency: 1, rateLimit: RATE, groupRateLimit: RATE },
  },
  ordered: { options: { orderingKey: 'o' }, limits: { globalConcurrency: 1 } },
};
const shaped = (row: Row, ...shapes: string[]): Row[] =>
  shapes.map((shape) => ({ ...row, ...SHAPES[shape], name: `${row.name}, ${shape}` }));

/** A job that ended as `end`, or the job that undoes it, whose compensation has come to `stage`. */
function compensated(
  end: 'dead' | 'cancelled',
  stage: Row['stage'],
  role: 'undone' | 'undoer',
): Row {
  const undoerState = { pending: 'ready', retrying: 'scheduled' }[stage] ?? stage;
  return {
    name: `${role === 'undoer' ? 'the compensating job of one ' : ''}${end}, compensation ${stage}`,
    state: role === 'undoer' ? (undoerState as Row['state']) : end,
    role,
    stage,
    async work(job, cell) {
      const compensate = async () => {
        if (stage === 'running') await held(cell);
        if (!cell.hasArrived && stage !== 'pending') {
          cell.hasArrived = true;
          throw stage === 'dead' ? new PermanentError('planned') : new Error('planned');
        }
        cell.undone++;
      };
      await job.step('take', () => 1, { compensate });
      if (end === 'cancelled') await receive(job);
      if (stage === 'pending') await admin.pause(cell.queue);
      fail();
    },
    async make(cell) {
      const id = await enqueue(cell);
      if (end === 'cancelled') {
        await reaches(id, 'blocked');
        if (stage === 'pending') await admin.pause(cell.queue);
        await admin.cancel(id);
      }
      const { jobId } = await soon(async () => (await admin.getJob(id))?.compensation);
      await reaches(jobId, undoerState);
      if (stage !== 'pending') await soon(() => cell.hasArrived);
      return role === 'undoer' ? jobId : id;
    },
  };
}

const withChild = (job: Job, { queue: name, key }: Cell) =>
  job.children('all', [{ queue: name, payload: { key, child: true } }]);
const childOf = async (parent: string) => {
  const { id } = await soon(async () => (await admin.listJobs({ parent })).jobs[0]);
  await Promise.all([reaches(id, 'blocked'), reaches(parent, 'blocked')]);
  return id;
};

const parent: Row = {
  name: 'a parent',
  state: 'blocked',
  work: withChild,
  make: (cell) => enqueue(cell).then((id) => childOf(id).then(() => id)),
};
const child: Row = {
  ...parent,
  name: 'a child',
  keyless: true,
  make: (cell) => enqueue(cell).then(childOf),
};
const beforeStepRetry: Row = {
  name: "before a step's retry",
  state: 'scheduled',
  work(job, cell) {
    const flaky = () => {
      if (cell.hasArrived) return;
      cell.hasArrived = true;
      throw new Error('planned');
    };
    return job.step('flaky', flaky, { maxAttempts: 3, backoff: () => DAY_MS });
  },
};
const successor: Row = {
  name: 'the successor of a running job',
  state: 'blocked',
  unstarted: true,
  work: (_, cell) => held(cell),
  async make(cell) {
    await enqueue(cell);
    await soon(() => cell.hasArrived);
    return enqueue(cell, { unique: { key: cell.key, replace: true } });
  },
};
const inFlow: Row = {
  name: 'parked in a flow',
  state: 'blocked',
  keyless: true,
  inFlow: true,
  work: receive,
  async make({ queue: name, key, options }) {
    const { middle } = await queue.enqueueFlow({
      first: { queue: name, payload: IDLE },
      middle: { queue: name, payload: { key }, after: ['first'], ...options },
      last: { queue: name, payload: IDLE, after: ['middle'] },
    });
    await soon(async () => (await admin.getJob(middle))?.waitingFor.length);
    return middle;
  },
};

const ROWS: Row[] = [
  ...shaped({ name: 'parked', state: 'blocked', work: receive }, ...Object.keys(SHAPES)),
  ...shaped(
    { name: 'parked for a day', state: 'blocked', work: receiveInTime },
    ...Object.keys(SHAPES),
  ),
  ...shaped(parent, 'ordered'),
  ...shaped(child, 'grouped'),
  ...shaped(
    { name: 'asleep', state: 'scheduled', work: (job) => job.sleep('nap', '1d') },
    'ordered',
  ),
  ...shaped(beforeStepRetry, 'grouped'),
  ...shaped(compensated('dead', 'pending', 'undone'), 'ordered'),
  ...shaped(compensated('cancelled', 'running', 'undone'), 'grouped'),
  ...shaped(compensated('dead', 'dead', 'undone'), 'grouped'),
  ...shaped(compensated('cancelled', 'pending', 'undoer'), 'grouped'),
  ...shaped(compensated('cancelled', 'running', 'undoer'), 'ordered'),
  ...shaped(compensated('dead', 'retrying', 'undoer'), 'ordered'),
  ...shaped(compensated('dead', 'dead', 'undoer'), 'ordered'),
  ...shaped(successor, 'ordered'),
  ...shaped(inFlow, 'ordered'),
  {
    name: 'a parked @OnJobDead job',
    state: 'blocked',
    keyless: true,
    listens: 'deaths',
    options: { group: 'g' },
    work: receive,
    make: enqueueByDeath,
  },
  {
    name: "a subscriber's parked job",
    state: 'blocked',
    listens: 'topic',
    options: { group: 'g', orderingKey: 'o' },
    work: receive,
    async make({ key, options }) {
      await queue.publish('event', { key }, options);
      return (await admin.listJobs({ tag: key })).jobs[0].id;
    },
  },
];

const cells = new Map<string, Cell>();
const queueOf = (row: Row) => `${row.listens === 'deaths' ? 'dead:' : ''}q${ROWS.indexOf(row)}`;

/** A job whose payload names no cell has nothing to do. */
function work(job: Job<{ key?: string; child?: boolean; payload?: { key: string } }>): unknown {
  const cell = cells.get(job.payload?.key ?? job.payload?.payload?.key ?? '');
  return job.payload?.child ? receive(job) : cell?.row.work(job, cell);
}

function providersOf(row: Row) {
  const name = queueOf(row).replace('dead:', '');
  if (!row.listens) return [handler(name, work, { backoff: () => DAY_MS, ...row.limits })];
  @Injectable()
  class Mourner {
    @OnJobDead(name)
    hear(job: never): unknown {
      return work(job);
    }
  }
  @Injectable()
  class Subscriber {
    @JobHandler(name)
    @JobSubscription('event')
    hear(job: never): unknown {
      return work(job);
    }
  }
  return row.listens === 'topic' ? [Subscriber] : [Mourner, handler(name, fail)];
}

const db = await createDatabase();
const { app, queue, logs, dataSource } = await startApp(db, {
  pollInterval: '1h',
  providers: ROWS.flatMap(providersOf),
});
const admin = app.get(QueueAdmin);
const reads = createReads(dashboardSources(app.get(QueueEngine).database), new Redactor());
const sql = (text: string, ...values: unknown[]) => dataSource.query(text, values);

const hasEnded = ({ row }: Cell) => row.state === 'dead' || row.state === 'cancelled';
const groupOf = ({ options: { group } }: Cell) => (group ? { group } : {});
const codeOf = (call: Promise<unknown>) =>
  call.catch((error) => (error.name === 'PgQueueError' ? error.code : Promise.reject(error)));
const unfinished = (cell: Cell) =>
  sql(`select id::text, state from pgqueue.jobs where queue = $1 and ended_at is null`, cell.queue);

async function begin(row: Row): Promise<Cell> {
  const key = `key-${cells.size}-`;
  const options = { ...row.options, tags: [key], ...(!row.keyless && { unique: key }) };
  const cell = {
    row,
    key,
    options,
    id: '',
    queue: queueOf(row),
    hold: gate<void>(),
    hasArrived: false,
    undone: 0,
  };
  cells.set(key, cell);
  cell.id = await (row.make ?? enqueue)(cell);
  await reaches(cell.id, row.state);
  if (row.stage === 'dead') return cell;
  // Others wait behind it, and must not be stranded.
  if (row.options?.orderingKey) await queue.enqueue(cell.queue, IDLE, row.options);
  if (row.role === 'undoer') await queue.enqueue(cell.queue, IDLE, { ...row.options, unique: key });
  return cell;
}

/** Gives each job only what it waits for. Then all must end, and so must a new one behind them. */
async function finish(cell: Cell): Promise<void> {
  const behind =
    cell.row.listens === 'deaths'
      ? await enqueueByDeath({ ...cell, key: `behind ${cell.key}` })
      : (await queue.enqueue(cell.queue, IDLE, cell.row.options)).id;
  cell.hold.open();
  if (cell.row.stage === 'pending') await admin.resume(cell.queue);
  await eventually(
    async () => {
      const left = await unfinished(cell);
      for (const { id, state } of left) {
        if (state === 'scheduled') await codeOf(admin.retry(id));
        if (state === 'blocked') await queue.sendTo(id, 'go', 1, { unique: 'last' });
      }
      expect(left).toEqual([]);
    },
    { interval: 10, timeout: 20_000 },
  );
  expect(await stateOf(behind)).toBe('completed');
  expect(cell.undone).toBeLessThanOrEqual(1);
}

async function listed(filter: object): Promise<string[]> {
  const ids: string[] = [];
  let cursor: string | null = null;
  do {
    const page = await admin.listJobs({ ...filter, cursor, limit: 1 });
    ids.push(...page.jobs.map(({ id }) => id));
    cursor = page.cursor;
  } while (cursor);
  return ids;
}

let reading: Promise<unknown> | undefined;
/** These cover every queue, so the states that ask at the same time share one call. */
function readAllQueues(): Promise<unknown> {
  const prune = `select pgqueue.prune(target, null, clock_timestamp() + '1 s')
    from unnest('{receipts,pauses,key_hold,rate_bucket,flow,dead,archive}'::text[]) target`;
  return (reading ??= Promise.all([
    reads.queues({}),
    reads.health({}),
    reads.processes({}),
    reads.activity({}),
    sql(prune),
  ]).finally(() => (reading = undefined)));
}

/** What may follow an operation: a check of how things stand once every job has ended. */
type Operation = (cell: Cell) => Promise<void | (() => Promise<void>)>;

const endsAs = (id: string, state?: string) => async () => expect(await stateOf(id)).toBe(state);
/** For a job that an operation has enqueued. A `dead:` queue refuses its payload. */
const newJobEnds = (id: string, { row }: Cell) =>
  endsAs(id, row.listens === 'deaths' ? 'dead' : 'completed');
const goesOn = (cell: Cell) => async () => {
  const { role, stage, state } = cell.row;
  if (role) expect(cell.undone).toBe(stage === 'dead' ? 0 : 1);
  if (role !== 'undoer') await endsAs(cell.id, hasEnded(cell) ? state : 'completed')();
};

const update =
  (changesOf: (payload: object) => object): Operation =>
  async (cell) => {
    const changes = changesOf((await admin.getJob(cell.id))?.payload as object);
    const isRefused = cell.row.state === 'running' || (hasEnded(cell) && 'delay' in changes);
    expect(await codeOf(admin.update(cell.id, changes))).toBe(isRefused ? 'INVALID_STATE' : true);
    return goesOn(cell);
  };

const OPERATIONS: Record<string, Operation> = {
  async 'watch and result'(cell) {
    const { id, row } = cell;
    expect(await firstValueFrom(queue.watch(id))).toMatchObject({ id, state: row.state });
    const result = codeOf(queue.result(id).then(() => 'done'));
    return async () =>
      expect(await result).toBe(hasEnded(cell) ? `JOB_${row.state.toUpperCase()}` : 'done');
  },

  async 'finding and counting'(cell) {
    const {
      id,
      key,
      queue: name,
      row: { state, keyless },
    } = cell;
    expect(await admin.getJob(id)).toMatchObject({ state, runAt: expect.any(Date) });
    if (!keyless && cell.row.role !== 'undoer')
      expect(await admin.getJob({ queue: name, key, ...groupOf(cell) })).toMatchObject({ id });
    for (const filter of [
      {},
      { state },
      { state, ...groupOf(cell) },
      { tag: key },
      { text: key },
    ]) {
      expect([
        filter,
        (await listed({ queue: name, ...filter })).filter((one) => one === id),
      ]).toEqual([filter, [id]]);
    }
    for (const filter of ['error', 'exactError', 'similarError']) {
      expect(await listed({ queue: name, [filter]: 'other' })).toEqual([]);
    }
    for (const { group } of [{}, groupOf(cell)] as { group?: string }[]) {
      const rows = await sql(
        `select state, isfinite(run_at) from pgqueue.jobs
         where queue = $1 and ($2::text is null or "group" = $2)`,
        name,
        group,
      );
      expect(rows.every((row) => row.isfinite)).toBe(true);
      const counts = Object.fromEntries(
        ['ready', 'scheduled', 'blocked', 'running', 'dead'].map((one) => [
          one,
          rows.filter((row) => row.state === one).length,
        ]),
      );
      expect(await admin.stats(name, group ? { group } : {})).toMatchObject(counts);
      if (!group)
        expect(
          await sql(
            `select ready::int, scheduled::int, blocked::int, running::int, dead::int
             from pgqueue.queue_stats where queue = $1`,
            name,
          ),
        ).toEqual([counts]);
    }
    return goesOn(cell);
  },

  async 'the dashboard, health and maintenance'(cell) {
    const { id, queue: name, row } = cell;
    const job = await reads.job({ id });
    expect(job).toMatchObject({ state: row.state });
    expect((await reads.jobs({ queue: name, state: row.state })).jobs).toContainEqual(
      expect.objectContaining({ id }),
    );
    await reads.flow({ id: job?.flowId ?? id });
    for (const read of ['groups', 'policy', 'dead', 'history'] as const)
      await reads[read]({ queue: name });
    await reads.count({ queue: name, state: row.state });
    await readAllQueues();
    return goesOn(cell);
  },

  'update of the priority': update(() => ({ priority: 5 })),
  'update of the payload': update((payload) => ({ payload: { ...payload, more: 1 } })),
  'update to a later start': update(() => ({ delay: '1h' })),
  'update to start now': update(() => ({ delay: 0 })),

  async retry(cell) {
    const { role, state } = cell.row;
    const expected =
      role === 'undone' ? 'INVALID_STATE' : state === 'scheduled' || state === 'dead';
    expect(await codeOf(admin.retry(cell.id))).toBe(expected);
    return role === 'undoer' ? async () => expect(cell.undone).toBe(1) : goesOn(cell);
  },

  async 'cancel, then retry'(cell) {
    expect(await admin.cancel(cell.id)).toBe(cell.row.state !== 'cancelled');
    const answer = await codeOf(admin.retry(cell.id));
    if (cell.row.role === 'undoer') return;
    const isRefused = cell.row.role || cell.row.inFlow;
    expect(answer).toBe(isRefused ? 'INVALID_STATE' : true);
    return endsAs(cell.id, isRefused ? 'cancelled' : 'completed');
  },

  async delete(cell) {
    const isRefused = cell.row.state === 'running' || cell.row.role === 'undoer';
    expect(await codeOf(admin.delete(cell.id))).toBe(isRefused ? 'INVALID_STATE' : true);
    if (cell.row.role === 'undoer') return goesOn(cell);
    return async () => {
      await endsAs(cell.id, undefined)();
      if (cell.row.role === 'undone' && cell.row.stage !== 'dead') expect(cell.undone).toBe(1);
    };
  },

  async 'deleteMany by tag'(cell) {
    await admin.deleteMany({ tag: cell.key });
    if (cell.row.stage === 'dead') {
      // An undo that has died stays until someone gives it up.
      const left = await listed({ tag: cell.key, state: 'dead' });
      expect(left).toHaveLength(1);
      await admin.cancel(left[0]);
      await admin.deleteMany({ tag: cell.key });
    }
    return async () => {
      expect(await listed({ tag: cell.key })).toEqual([]);
      if (cell.row.role) expect(cell.undone).toBe(cell.row.stage === 'dead' ? 0 : 1);
      for (const table of ['step', 'wait', 'message', 'step_failure', 'compensation', 'job_tag']) {
        expect([
          table,
          await sql(`select from pgqueue.${table} where job_id = $1`, cell.id),
        ]).toEqual([table, []]);
      }
    };
  },

  async 'deleteMany by state'(cell) {
    await admin.deleteMany({ queue: cell.queue, state: cell.row.state, ...groupOf(cell) });
    if (cell.row.role === 'undoer') return goesOn(cell);
    return endsAs(cell.id, undefined);
  },

  async cancelMany(cell) {
    await admin.cancelMany({ queue: cell.queue });
    return cell.row.role ? goesOn(cell) : endsAs(cell.id, 'cancelled');
  },

  async redrive(cell) {
    const isUndoerDead = cell.row.stage === 'dead';
    expect(await admin.redrive(cell.queue, { tag: cell.key })).toBe(isUndoerDead ? 1 : 0);
    return isUndoerDead ? async () => expect(cell.undone).toBe(1) : goesOn(cell);
  },

  async 'sendTo and send_to'(cell) {
    const isTaken = !cell.row.role;
    expect(await queue.sendTo(cell.id, 'other', 1)).toBe(isTaken);
    expect(await sql(`select pgqueue.send_to($1, 'go', '1') as sent`, cell.id)).toEqual([
      { sent: isTaken },
    ]);
    return goesOn(cell);
  },

  async read_jobs(cell) {
    expect(await sql(`select id from pgqueue.read_jobs($1)`, cell.queue)).toEqual([]);
    return goesOn(cell);
  },

  'enqueue with its key': (cell) => again(cell, false),
  'enqueue that replaces it': (cell) => again(cell, true),

  async debounce(cell) {
    const debounce = { key: cell.key, wait: 1 };
    const { id, duplicate } = await queue.enqueue(cell.queue, IDLE, { ...groupOf(cell), debounce });
    expect(duplicate).toBe(false);
    return () => Promise.all([newJobEnds(id, cell)(), goesOn(cell)()]).then(() => undefined);
  },

  async 'pauses and limits'(cell) {
    await admin.pause(cell.queue, groupOf(cell));
    await admin.setLimits(cell.queue, {
      globalConcurrency: 1,
      groupRateLimit: { max: 999, per: '1h' },
    });
    await queue.sendTo(cell.id, 'go', 1);
    await admin.resume(cell.queue, groupOf(cell));
    return async () => {
      await goesOn(cell)();
      await admin.resetLimits(cell.queue);
    };
  },
};

async function again(cell: Cell, replace: boolean) {
  const { row, key } = cell;
  const options = { ...row.options, unique: { key, replace } };
  if (row.listens === 'topic') {
    await queue.publish('event', IDLE, options);
    return endsAs(cell.id, replace ? 'cancelled' : 'completed');
  }
  const { id, duplicate } = await queue.enqueue(cell.queue, IDLE, options);
  const holdsKey = !row.keyless && !row.role;
  expect(duplicate).toBe(
    row.role === 'undoer' ? !hasEnded(cell) : holdsKey && (!replace || row.unstarted === true),
  );
  if (row.role && !row.keyless && row.stage !== 'dead') expect(await stateOf(id)).toBe('blocked');
  return async () => {
    await newJobEnds(id, cell)();
    await (holdsKey && !duplicate ? endsAs(cell.id, 'cancelled') : goesOn(cell))();
  };
}

/** Operations that leave a job in its state share one job, which keeps this file quick. */
const SEQUENCES = [
  [
    'finding and counting',
    'the dashboard, health and maintenance',
    'read_jobs',
    'watch and result',
  ],
  ['update of the priority', 'update of the payload', 'enqueue with its key', 'debounce'],
  ['update to a later start', 'update to start now'],
  ['pauses and limits'],
  ['sendTo and send_to'],
  ['enqueue that replaces it'],
  ['retry'],
  ['redrive'],
  ['cancel, then retry'],
  ['cancelMany'],
  ['delete'],
  ['deleteMany by tag'],
  ['deleteMany by state'],
];

async function runThrough(row: Row, names: string[]): Promise<void> {
  const cell = await begin(row);
  const checks = [];
  try {
    for (const name of names) checks.push(await OPERATIONS[name](cell));
  } finally {
    await finish(cell);
  }
  for (const check of checks) await check?.();
}

test.each(SEQUENCES.map((names) => [names.join('; '), names] as const))('%s', async (_, names) => {
  logs.length = 0;
  const faults: string[] = [];
  await Promise.all(
    ROWS.map((row) =>
      runThrough(row, names).catch((error) => faults.push(`${row.name}: ${error.stack}`)),
    ),
  );
  expect(faults).toEqual([]);
  // Planned failures are logged, one by one and then in sums.
  expect(
    logs.filter((line) => !/planned|not the report|more attempts? of|unread/.test(line)),
  ).toEqual([]);
});
