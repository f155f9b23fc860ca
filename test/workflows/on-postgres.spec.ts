import { setTimeout as delay } from 'node:timers/promises';
import { QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import {
  generate,
  interpret,
  Ledger,
  MESSAGES,
  type Node,
  Planned,
  QuickRandom,
  RunLog,
  type Tools,
} from './programs.js';

// The handlers of journal.spec.ts on the whole engine, with cancels. Crashes are for the chaos run.

const SPANS = [1, 5, 20, 80];
const cases = new Map<number, { program: Node; ledger: Ledger }>();
const db = await createDatabase();
await db.query('create table writes (seed integer, result text)');

async function work(job): Promise<void> {
  const { program, ledger } = cases.get(job.payload);
  const log = Object.assign(new RunLog(), { isUndoing: job.isCompensating });
  ledger.runs.push(log);
  const call: Tools['call'] = (name, leaf) => {
    if (leaf.type === 'sleep') return job.sleep(name, leaf.ms);
    if (leaf.type === 'receive')
      return job.receive(name, { names: [leaf.message], timeout: leaf.timeout });
    if (leaf.type !== 'step') return job.children(name, [{ queue: 'child', payload: leaf.ms }]);
    const { transaction, timeout, maxAttempts } = leaf;
    const execute = async (manager): Promise<string> => {
      const execution = ledger.begin(name, leaf);
      if (transaction)
        await manager
          .query('insert into writes values ($1, $2)', [job.payload, execution.result])
          .catch(() => undefined);
      await delay(leaf.ms);
      execution.isAborted = job.signal.aborted;
      return ledger.end(execution);
    };
    const compensate = leaf.compensates && ((result) => ledger.undone.push({ name, result }));
    const backoff = maxAttempts && (() => 10);
    return job.step(name, execute, {
      transaction,
      timeout,
      maxAttempts,
      backoff,
      compensate,
      errors: [Planned],
    });
  };
  try {
    await interpret(program, { call, plain: (ms) => delay(ms) }, log);
  } catch (error) {
    log.thrown = error;
    throw error;
  }
}

const { app, queue, logs } = await startApp(db, {
  providers: [
    handler('generated', work, { maxAttempts: 3, backoff: () => 0, concurrency: 5 }),
    handler('child', ({ payload }) => delay(payload)),
  ],
});
const admin = app.get(QueueAdmin);

async function runCase(seed: number): Promise<string[]> {
  const random = new QuickRandom(seed);
  const ledger = new Ledger();
  cases.set(seed, { program: generate(random, SPANS), ledger });
  const { id } = await queue.enqueue('generated', seed);
  const cancelsAt = random.oneIn(4) ? random.between(1, 6) : Infinity;
  let [sent, isCancelled] = [0, false];
  const job = await until(
    async () => {
      const { state, compensation, waitingFor } = await admin.getJob(id);
      const isOver = ['completed', 'dead', 'cancelled'].includes(state);
      if (isOver)
        return (
          !(await db.query('select from pgqueue.job where $1 in (id, compensates_id)', [id]))[0] &&
          admin.getJob(id)
        );
      if (ledger.executions.length >= cancelsAt) isCancelled = await admin.cancel(id);
      else if (!compensation && waitingFor.some(({ names }) => names))
        sent += Number(await queue.sendTo(id, random.pick(MESSAGES), sent));
    },
    { interval: 100, timeout: 90_000 },
  );
  ledger.committed.push(
    ...(await db.query('select result from writes where seed = $1', [seed])).map(
      (row) => row.result,
    ),
  );
  ledger.checkReplays();
  ledger.checkUndone(job.state !== 'completed', isCancelled);
  const received = job.history.filter(({ message }) => message).length;
  if (received + job.unreadCount !== sent)
    ledger.faults.push('A message is neither received nor shown');
  return ledger.faults.map((fault) => `Seed ${seed}: ${fault}`);
}

test('generated handlers keep the promises of a workflow on Postgres', async () => {
  const faults: string[] = [];
  await Promise.all(
    times(8, async (lane) => {
      for (const seed of times(5, (index) => 8 * index + lane))
        faults.push(...(await runCase(seed)));
    }),
  );
  expect(faults).toEqual([]);
  expect(logs.filter((line) => line.includes('is held'))).toEqual([]);
}, 180_000);
