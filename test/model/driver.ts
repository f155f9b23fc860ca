import { setTimeout as sleep } from 'node:timers/promises';
import type { EntityManager, QueryRunner } from 'typeorm';
import { freeName } from './model.js';
import type { Limits, Of, Operation } from './operations.js';
import { type Command, HOUR, optionsOf, type Rig, type Run } from './rig.js';
import type { Job } from './state.js';

export const isSame = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

/** The queue has done what the model forbids. Shrinking keeps to one `kind`. */
export class Fault extends Error {
  constructor(
    readonly kind: string,
    details: unknown,
  ) {
    super(`${kind}: ${JSON.stringify(details)}`);
  }
}

export interface Row {
  id: string;
  state: string;
  payload: string;
  attempt: number;
  compensates_id: string | null;
}

/** Speaks to the real queue through its public calls, and knows its jobs by the model's names. */
export class Driver {
  readonly ids = new Map<string, string>();
  /** Each job's latest run. */
  readonly runs = new Map<string, Run>();

  private reader?: QueryRunner;

  constructor(private readonly rig: Rig) {}

  /** During `work`, jobs are read as this transaction sees them. */
  async readingIn(runner: QueryRunner, work: () => Promise<unknown>): Promise<void> {
    this.reader = runner;
    await work().finally(() => (this.reader = undefined));
  }

  private sql<Row>(text: string, ...values: unknown[]): Promise<Row[]> {
    return this.reader?.query(text, values) ?? this.rig.sql(text, ...values);
  }

  nameOf(id: string): string | undefined {
    return [...this.ids].find(([, other]) => other === id)?.[0];
  }

  /** Does an operation, and gives its reply in the model's terms. */
  async send(operation: Operation, job?: Job, manager?: EntityManager): Promise<unknown> {
    const { queue: service, admin } = this.rig;
    const { queue = 'p', group } = operation as Of<'pause'>;
    const scope = group ? { group } : {};
    const ref =
      'byKey' in operation
        ? { queue: job!.queue, key: job!.unique!, ...(job!.group && { group: job!.group }) }
        : this.ids.get(job?.name ?? '')!;
    const refusal = (error: { code?: string }): string => error.code ?? String(error);

    switch (operation.do) {
      case 'enqueue': {
        const jobs = operation.jobs.map(optionsOf) as { payload: string }[];
        const { payload, ...options } = jobs[0]!;
        await this.rig.offer();
        const results = jobs[1]
          ? await service.enqueueMany(queue, jobs, { manager })
          : [await service.enqueue(queue, payload, { ...options, manager })];
        await this.rig.offer();
        return results.map(({ id, duplicate }, index) => {
          if (!this.nameOf(id)) this.ids.set(operation.jobs[index]!.name, id);
          return { job: this.nameOf(id), duplicate };
        });
      }
      case 'flow': {
        const jobs = operation.jobs.map((one) => [
          one.name,
          { ...optionsOf(one), queue: one.queue ?? 'p', after: one.after ?? [] },
        ]);
        const ids = await service.enqueueFlow(
          Object.fromEntries(operation.backwards ? jobs.reverse() : jobs),
          { manager },
        );
        for (const [name, id] of Object.entries(ids)) this.ids.set(name, id);
        return;
      }
      case 'update': {
        const { payload, priority, delay } = operation;
        const changes = { payload, priority, delay: delay && delay * HOUR };
        return admin.update(ref, changes, { manager }).catch(refusal);
      }
      case 'retry':
      case 'cancel':
      case 'delete':
        return admin[operation.do](ref, { manager }).catch(refusal);
      case 'send':
        return service.sendTo(ref, 'note', operation.message, {
          unique: operation.unique,
          manager,
        });
      case 'deliver': {
        const { unique, group, ...given } = operation.jobs[0]!;
        const key = { queue, key: unique!, ...(group && { group }) };
        const orEnqueue = optionsOf(given) as { payload: string };
        return service.sendTo(key, 'note', operation.message, { orEnqueue, manager });
      }
      case 'claim':
        return this.rig.claim();
      case 'redrive':
        return void (await admin.redrive(queue));
      case 'cancelMany':
        return void (await admin.cancelMany({ queue }));
      case 'erase':
        return void (await admin.deleteMany({ tag: operation.tag }));
      case 'pause':
        return admin.pause(queue, {
          ...scope,
          ...(operation.for && { for: operation.for * HOUR }),
        });
      case 'resume':
        return void (await admin.resume(queue, scope));
      case 'limit':
        return admin.setLimits(queue, limitsOf(operation.limits), scope);
      case 'work':
      case 'stop':
        return this.rig[operation.do](queue, operation.handler);
      case 'resize':
        return this.rig.resize(queue, operation.slots);
      case 'advance':
        return this.rig.advance();
      case 'deafen':
        return this.rig.deafen();
      case 'crash':
        return this.rig.crash();
      default:
        return this.tell(job!, operation as Command);
    }
  }

  /** Waits until the handler wants its next command, or its attempt's outcome is stored. */
  private async tell({ name }: Job, command: Command): Promise<unknown[] | undefined> {
    const run = this.runs.get(name)!;
    run.tell(command);
    const owned = 'select from pgqueue.job where id = $1 and process_id is not null';
    for (let round = 0; round < 1000; round++) {
      await sleep(Math.min(1 + round, 20));
      if (run.told) return run.told;
      if ((await this.sql(owned, this.ids.get(name))).length === 0) return undefined;
    }
    throw new Fault(`A run does not get past ${command.do}`, this.rig.logs);
  }

  /** Reads all jobs by name, and learns the ids of those that the queue has made by itself. */
  async read(): Promise<Map<string, Row>> {
    // A job that only shows the messages of one that is gone never runs, so the model has none.
    const rows = await this.sql<Row>(
      `select id, state, payload, attempt, compensates_id from pgqueue.jobs
       where queue <> 'bystander' and (state = 'cancelled' and meta ? 'unreadOf') is not true order by id`,
    );
    return new Map(
      rows.map((row) => {
        const { id, compensates_id: undone, payload } = row;
        const name =
          this.nameOf(id) ??
          freeName(undone ? `undo ${this.nameOf(undone)}` : payload, (one) => this.ids.has(one));
        this.ids.set(name, id);
        return [name, row];
      }),
    );
  }
}

function limitsOf(limits: Limits): object {
  return Object.fromEntries(
    Object.entries(limits).map(([name, max]: [string, number | null]) => [
      name,
      max && /rate/i.test(name) ? { max, per: HOUR / 2 } : max,
    ]),
  );
}
