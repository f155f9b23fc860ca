import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { times } from '../../../support/times.js';
import { callRate, inLoops, now } from '../measure.js';
import { layerOf } from '../sides/layers.js';
import { loadQueueSide } from '../sides/load.js';
import type { Graph, NewJob, Producer, Setup } from '../sides/side.js';
import { CREATE_TABLE, INSERT_ONE } from '../sides/writing.js';
import { jobMaker, type Backlog, type JobShape } from './jobs.js';

/** How long a timed transaction stays open. The sleep's own lateness is the same for each layer. */
const OPEN_MS = 5;

/** At a few thousand calls a second, V8 takes about three seconds to optimise any side's code. */
const commitRate: typeof callRate = (callers, ms, call) => callRate(callers, ms, call, 1.5 * ms);

/** The operations of a process that enqueues. `connect` comes first. */
export function producing(setup: Setup) {
  let producer: Producer;

  /** With a layer, each job goes in a transaction, and its time counts from just before the commit. */
  async function enqueueTimed(job: NewJob): Promise<unknown> {
    if (!setup.layer) return producer.enqueue(job);
    return (await layerOf(setup)).transaction(async (tx) => {
      job.payload.sentAt = now() + OPEN_MS;
      await producer.enqueueInLayer!(tx, job);
      await sleep(Math.max(0, job.payload.sentAt - now()));
    });
  }

  return {
    async connect(): Promise<void> {
      producer = await (await loadQueueSide(setup)).producer();
    },

    disconnect: (): Promise<void> => producer.close(),

    async fill({ count, ...shape }: Backlog): Promise<void> {
      const make = jobMaker(shape);
      const size = Math.min(2000, Math.ceil(4e6 / (shape.bytes ?? 1)));
      // Calls that share keys or groups would wait on each other's locks.
      const callers = (shape.orderingKeys ?? shape.groups) ? 1 : 3;
      await inLoops(callers, Math.ceil(count / size), (call) =>
        producer.enqueueMany(
          times(Math.min(size, count - call * size), (index) => make(call * size + index)),
        ),
      );
    },

    async bulkRate(size: number, ms: number, shape: JobShape): Promise<number> {
      const make = jobMaker(shape);
      const calls = await callRate(1, ms, (call) =>
        producer.enqueueMany(times(size, (index) => make(call * size + index))),
      );
      return calls * size;
    },

    singleRate: (callers: number, ms: number): Promise<number> =>
      callRate(callers, ms, (n) => producer.enqueue({ payload: { n } })),

    async transactionRate(callers: number, ms: number): Promise<number> {
      const { DataSource } = await import('typeorm');
      const db =
        producer.dataSource ??
        (await new DataSource({ type: 'postgres', url: setup.url }).initialize());
      await db.query('CREATE TABLE orders (id bigserial PRIMARY KEY, total integer NOT NULL)');
      return commitRate(callers, ms, (n) =>
        db.transaction(async (manager) => {
          await manager.query('INSERT INTO orders (total) VALUES ($1)', [n]);
          await producer.enqueueIn!(manager, { payload: { n } });
        }),
      );
    },

    async layerRate(callers: number, ms: number): Promise<number> {
      const layer = await layerOf(setup);
      await new pg.Pool({ connectionString: setup.url }).query(CREATE_TABLE);
      return commitRate(callers, ms, (n) =>
        layer.transaction(async (tx) => {
          await layer.run(tx, INSERT_ONE, n);
          await producer.enqueueInLayer!(tx, { payload: { n } });
        }),
      );
    },

    /** Single enqueues on a timetable. None waits for another, so a stall shows as waiting time. */
    async sendTimed(count: number, perSecond: number, shape: JobShape = {}): Promise<void> {
      const make = jobMaker(shape);
      const inFlight = new Set<Promise<unknown>>();
      const startedAt = now();
      for (let n = 0; n < count; n++) {
        const dueAt = startedAt + (n * 1000) / perSecond;
        const early = dueAt > now();
        if (early) await sleep(Math.ceil(dueAt - now()));
        const job = make(n);
        // The timer's own lateness is not the queue's.
        job.payload.sentAt = early ? now() : dueAt;
        const sent: Promise<unknown> = enqueueTimed(job).then(() => inFlight.delete(sent));
        inFlight.add(sent);
      }
      await Promise.all(inFlight);
    },

    /** Bulk enqueues of 1,000, no faster than `perSecond`. */
    async sendPaced(count: number, perSecond: number): Promise<void> {
      const startedAt = now();
      for (let sent = 0; sent < count; sent += 1000) {
        await sleep(Math.max(0, startedAt + (sent * 1000) / perSecond - now()));
        await producer.enqueueMany(
          times(Math.min(1000, count - sent), (index) => ({ payload: { n: sent + index } })),
        );
      }
    },

    sendFlows: (graph: Graph, count: number): Promise<void> =>
      inLoops(16, count, () => producer.enqueueFlow!(graph)),
  };
}
