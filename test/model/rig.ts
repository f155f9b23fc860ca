import { setTimeout as sleep } from 'node:timers/promises';
import type { ClientBase } from 'pg';
import { Semaphore, textQuery } from '@pg-queue/common';
import { QueueEngine } from '@pg-queue/queue';
import { type Job, type JobWorker, Notifier, PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { PrefetchEstimator } from '../../packages/queue/src/run/worker/prefetch-estimator.js';
import { Offers } from '../../packages/queue/src/run/claim/offers.js';
import { SuspectPacer } from '../../packages/queue/src/run/claim/suspect-pacer.js';
import type { QueueWorker } from '../../packages/queue/src/run/queue-worker.js';
import { createDatabase, gate, openPool } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import {
  type Call,
  type Ending,
  MADE,
  type Made,
  MADE_ATTEMPTS,
  MAX_ATTEMPTS,
  type NewJob,
  type Queue,
  QUEUES,
  SLOTS,
} from './operations.js';

export const HOUR = 3_600_000;

/**
 * These hide Postgres's own clocks from all SQL that is installed afterwards. Their lead is kept in a
 * sequence, which open transactions see too.
 */
const MOVABLE_CLOCK = `
  create schema clock;
  create sequence clock.hours minvalue 0 start 0;
  select nextval('clock.hours');
  create function clock.lead() returns interval language sql stable
    as $$ select pg_sequence_last_value('clock.hours') * interval '1 hour' $$;
  ${Object.entries({ clock_timestamp: 'volatile', statement_timestamp: 'stable', now: 'stable' })
    .map(
      ([name, volatility]) => `
        create function clock.${name}() returns timestamptz language sql ${volatility}
          as $$ select pg_catalog.${name}() + clock.lead() $$;`,
    )
    .join('')}`;

/** A job's options as the API takes them. */
export function optionsOf(job: NewJob): object {
  const { name, group, orderingKey, priority, maxAttempts, tag, unique, debounce, throttle } = job;
  const delay = (job.delay ?? 0) * HOUR;
  const options = {
    ...{ payload: name, group, orderingKey, priority, maxAttempts, tags: tag && [tag] },
    kind: job.kind,
    backoff: job.backoff === undefined ? undefined : { type: 'fixed', delay: job.backoff * HOUR },
    deadline: job.deadline && job.deadline * HOUR,
    keepFor: job.unkept ? 0 : undefined,
    unique: unique && { key: unique, replace: job.replace, for: job.hold && job.hold * HOUR },
    throttle: throttle && { key: throttle, window: HOUR },
    ...(debounce ? { debounce: { key: debounce, wait: delay } } : { delay: delay || undefined }),
  };
  return JSON.parse(JSON.stringify(options)) as object;
}

export type Command = Call | { do: Ending };

/** One call of a handler, or of a compensation, which does nothing until it is told to. */
export class Run {
  /** What its steps and waits have given, whenever it is ready for the next command. */
  told?: unknown[];
  private next = gate<Command>();

  constructor(
    readonly job: Job,
    /** For a compensation, the result of its step. */
    readonly undoing?: unknown,
  ) {}

  tell(command: Command): void {
    this.told = undefined;
    this.next.open(command);
  }

  async command(told?: unknown[]): Promise<Command> {
    this.told = told;
    const command = await this.next;
    this.next = gate();
    return command;
  }
}

class LateError extends Error {}

/** Handlers that write their own code as they go: each replays the calls that its job was told to make. */
class Puppets {
  /** Runs that the trial has yet to hear of. */
  readonly started: Run[] = [];
  readonly all: Run[] = [];
  readonly scripts = new Map<string, Call[]>();

  readonly handle = async (job: Job): Promise<unknown> => {
    const script = this.scripts.get(job.id) ?? [];
    this.scripts.set(job.id, script);
    const told: unknown[] = [];
    const replay = async (): Promise<void> => {
      for (const call of script.slice(told.length))
        told.push(await this.call(job, `call ${told.length}`, call));
    };
    if (job.isCompensating) return replay();

    const run = this.begin(job);
    for (let command = await run.command(); ; command = await run.command(told)) {
      // Only a success has to get past the earlier calls.
      if (job.signal.aborted || /fail|die|snooze/.test(command.do)) return this.end(job, command);
      await replay();
      if (command.do.startsWith('complete')) return this.end(job, command);
      script.push(command as Call);
      await replay();
    }
  };

  private begin(job: Job, undoing?: unknown): Run {
    const run = new Run(job, undoing);
    this.started.push(run);
    this.all.push(run);
    return run;
  }

  private end(job: Job, command: Command): unknown {
    if (command.do === 'fail') throw new Error('Again');
    if (command.do === 'failLate') throw new LateError('Again in an hour');
    if (command.do === 'die') throw new PermanentError('Never');
    if (command.do === 'snooze') return job.snooze(HOUR);
    return command.do === 'completeWith' ? job.completeWith(() => job.payload) : job.payload;
  }

  private async call(job: Job, name: string, call: Call): Promise<unknown> {
    const undo = async (result: unknown): Promise<void> =>
      void this.end(job, await this.begin(job, result).command());
    switch (call.do) {
      case 'step':
        return job.step(name, () => job.payload);
      case 'reserve':
        return job.step(name, () => job.payload, { compensate: undo });
      case 'sleep':
        return job.sleep(name, HOUR).then(() => null);
      case 'receive': {
        const timeout = call.timeout && call.timeout * HOUR;
        return (await job.receive(name, { names: ['note'], timeout }))?.payload ?? null;
      }
      case 'children': {
        const jobs = call.jobs.map((one) => ({ queue: one.queue ?? 'p', ...optionsOf(one) }));
        const options = {
          failFast: call.failFast,
          compensate: call.compensate ? () => undo('children') : undefined,
        };
        return (await job.children(name, jobs as never, options)).map(({ state }) => state);
      }
    }
  }
}

/** Pacing by the wall clock would make a sequence end differently from one run to the next. */
function stopPacing(): void {
  Object.defineProperty(PrefetchEstimator.prototype, 'ahead', { get: () => 0 });
  Object.defineProperty(PrefetchEstimator.prototype, 'mostAtOnce', { get: () => Infinity });
  Object.defineProperty(Offers.prototype, 'watchOldest', { value: () => undefined });
  Object.defineProperty(SuspectPacer.prototype, 'after', {
    value(this: { timer?: NodeJS.Timeout }, ms: number, action: () => void) {
      clearTimeout(this.timer);
      this.timer = setTimeout(action, Math.min(ms, 5)).unref();
    },
  });
}

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** One real app on a database of its own. The test decides when it claims and what time it is. */
export async function startRig(server?: { url: string }) {
  stopPacing();
  const db = await createDatabase(server);
  await db.query(`${MOVABLE_CLOCK}; alter database ${db.name} set search_path = clock, pg_catalog`);
  const puppets = new Puppets();
  const { app, queue, dataSource, logs } = await startApp(db, {
    // A wake-up that is missing must not be made up for by a poll.
    pollInterval: '20d',
    lease: '20d',
    shutdownTimeout: 0,
    defaults: {
      ...{ maxAttempts: MAX_ATTEMPTS, timeout: false, abortGrace: '20d', keepFor: '3650d' },
      backoff: (_, error) => (error instanceof LateError ? HOUR : 0),
    },
    providers: [
      ...QUEUES.map((name) =>
        handler(name, puppets.handle, { kind: 'fixed', concurrency: SLOTS[name] }),
      ),
      handler('bystander', () => undefined, { keepFor: 0 }),
    ],
  });
  const pool = openPool(db.directUrl, 1);
  const sql = async <Row>(text: string, ...values: unknown[]): Promise<Row[]> =>
    (await pool.query({ text, values, name: text.slice(-60) })).rows as Row[];

  // check() plans its queries in each call, which took a third of a search's CPU. This keeps one plan.
  const [{ anyBroken }] = (await db.query(`
    select string_agg(format('select from pgqueue.%I()', proname), ' union all ') as "anyBroken"
    from pg_proc where pronamespace = 'pgqueue'::regnamespace and starts_with(proname, 'broken_')`)) as [
    { anyBroken: string },
  ];

  // Each claim waits for this turnstile before it looks at its cursors and free slots.
  const engine = app.get(QueueEngine);
  const turnstile = new Semaphore(1);
  const { workers } = engine.workers as unknown as { workers: Map<string, QueueWorker> };
  for (const { claimer } of QUEUES.map((name) => workers.get(name)!))
    Object.assign(claimer, { deps: { ...claimer['deps'], claimSlots: turnstile } });
  let letThrough = await turnstile.enter();

  const poller = engine.workers.poller as unknown as { trigger(): void; round?: Promise<void> };
  let isDeaf = false;
  const { received$ } = engine.wakeUps;
  const hear = received$.next.bind(received$);
  received$.next = (wakeUp) => (isDeaf ? undefined : hear(wakeUp));

  const offers = QUEUES.map((name) => workers.get(name)!.claimer.offers);
  const withdrawOffers = (): void => workers.forEach(({ claimer }) => claimer.offers.withdraw());
  engine.wakeUps.handOverHere = (text) => {
    rig.handOvers[isDeaf ? 'unheard' : 'heard']++;
    if (isDeaf) withdrawOffers();
    else engine.connection.secret$.next(text);
  };

  const executor = engine.database.pool;
  const queryRows = executor.queryRows.bind(executor);
  let slowClient: ClientBase | undefined;
  executor.queryRows = (text, values, options) =>
    slowClient && /record_outcomes|claim_jobs|send_messages/.test(text)
      ? textQuery(slowClient, text, values)
      : queryRows(text, values, options);

  const notifier = app.get(Notifier);
  let echo = gate();
  await notifier.subscribe('echo', () => echo.open());

  const made = new Map<string, JobWorker>();

  const rig = {
    ...{ app, db, queue, dataSource, logs, puppets, sql, admin: app.get(QueueAdmin) },

    handOvers: { heard: 0, unheard: 0 },

    /** The rows of `pgqueue.check()`. */
    async check(): Promise<{ invariant: string }[]> {
      return (await sql(anyBroken)).length > 0 ? sql('select * from pgqueue.check()') : [];
    },

    /** Has the workers offer their free slots. By then a job that was handed over has started. */
    async offer(): Promise<void> {
      for (const some of offers) {
        Object.assign(some, { singleClaims: Infinity, lastJobAt: Infinity });
        some.update();
      }
      await Promise.all(offers.map((some) => some.idle()));
      await new Promise(setImmediate);
    },

    /** Lets each worker that wants to claim do so once, after all wake-ups sent so far have arrived. */
    async claim(): Promise<void> {
      echo = gate();
      await Promise.all([notifier.notify('echo', ''), echo]);
      if (isDeaf) await rig.poll();
      letThrough();
      letThrough = await turnstile.enter();
      await new Promise(setImmediate);
    },

    async poll(): Promise<void> {
      // A round that is under way may have begun too early.
      await poller.round;
      poller.trigger();
      await poller.round;
    },

    /** Sends the claims, outcomes and messages of `work` in a transaction that outlasts it. */
    async slowly<T>(client: ClientBase, work: () => Promise<T>): Promise<T> {
      // A process that has no reply yet holds its claims open, and does not hand them back as unheard.
      const term = engine.lease.term!;
      const tickets = [...term.openClaims].flatMap((one) => (one.attempts[0] ? one.ticket : []));
      const known = term.knownClaims.bind(term);
      term.knownClaims = (claims = known()) => ({
        ...claims,
        openTickets: [...claims.openTickets!, ...tickets],
      });
      slowClient = client;
      return work().finally(() => (slowClient = undefined));
    },

    async work(name: Queue, handler: Made): Promise<void> {
      if (made.has(name + handler)) return;
      const options = handler === 'made' ? { kind: handler, maxAttempts: MADE_ATTEMPTS } : {};
      made.set(name + handler, await queue.work(name, puppets.handle, options));
    },

    /** Its running jobs go on until they are told to end, so this cannot wait for them. */
    stop(name: Queue, handler: Made): void {
      void made.get(name + handler)?.stop();
      made.delete(name + handler);
    },

    resize(name: Queue, slots: number): void {
      workers.get(name)!.setConcurrency(slots);
    },

    /** What maintenance does about deadlines. */
    async expire(): Promise<void> {
      await sql(`select from pgqueue.expire_overdue(null, 'infinity')`);
    },

    deafen(): void {
      isDeaf = true;
    },

    async advance(): Promise<void> {
      await sql(`select nextval('clock.hours')`);
      withdrawOffers();
      await rig.expire();
      await rig.poll();
    },

    /** The process is rescued as if it had died. Its handlers then end, too late. */
    async crash(): Promise<void> {
      const { term } = engine.lease;
      while ((await sql(`select pgqueue.retire_process(id) from pgqueue.process`)).length > 0);
      await rig.release(term);
    },

    /** Ends all runs, and waits until the process has taken a new lease. */
    async release(lost = engine.lease.term): Promise<void> {
      for (const run of puppets.all.splice(0)) run.tell({ do: 'die' });
      while (!engine.lease.term || engine.lease.term === lost) {
        engine.lease.loop.trigger();
        await sleep(2);
      }
      await rig.poll();
    },

    /** Forgets everything, whatever state it is in. */
    async reset(): Promise<void> {
      const { term } = engine.lease;
      await pool.query(`do $$
        declare name text;
        begin
          for name in
            select tablename from pg_tables
            where schemaname = 'pgqueue' and tablename not in ('installed', 'maintainer')
          loop
            execute format('delete from pgqueue.%I', name);
          end loop;
        end $$`);
      await rig.release(term);
      for (const name of QUEUES) {
        rig.resize(name, SLOTS[name]);
        for (const handler of MADE) await rig.work(name, handler);
      }
      puppets.started.length = logs.length = 0;
      puppets.scripts.clear();
      isDeaf = false;
    },
  };
  return rig;
}
