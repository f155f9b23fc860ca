import { type Logger, parseOptions, refuseExtra, unchecked } from '../../../common/src/index.js';
import type { QueueDatabase } from '../database/queue-database.js';
import type { EngineHost } from '../engine/engine-options.js';
import { draftFlow } from '../flows/flow-graph.js';
import type { QueueRef } from '../job/queue-definition.js';
import type { WakeUps } from '../wake/wake-ups.js';
import { checkSchemas, type Draft, JobDrafter } from './job-drafter.js';
import { type Enqueued, JobSender } from './job-sender.js';
import { QueueNameCheck } from './queue-name-check.js';
import { SharedBatches } from './shared-batches.js';

interface EnqueuerDependencies {
  database: QueueDatabase;
  wakeUps: WakeUps;
  logger: Logger;
  transactionOf: EngineHost['transactionOf'];
  settings: { maxPayloadBytes: number };
}

/** Wraps the sending of each call's checked drafts, and may add to their `meta`. */
export type EnqueueWrapper = (
  drafts: Draft[],
  send: () => Promise<Enqueued[]>,
) => Promise<Enqueued[]>;

const CALL_RULES = { manager: unchecked };
/** In jobs. A larger flow gains nothing from sharing a statement, and would keep others waiting. */
const LARGEST_SHARED_FLOW = 100;

/** Checks jobs, and sends them in the caller's transaction, an ambient one, or none. */
export class Enqueuer {
  wrapper?: EnqueueWrapper;
  readonly nameCheck: QueueNameCheck;
  private readonly drafter: JobDrafter;
  private readonly sender: JobSender;
  private readonly batches: SharedBatches;

  constructor(private readonly deps: EnqueuerDependencies) {
    this.drafter = new JobDrafter(deps.settings.maxPayloadBytes, deps.database.charset);
    this.nameCheck = new QueueNameCheck(deps.database, deps.logger);
    this.sender = new JobSender(deps.database, deps.wakeUps, (queue) => this.nameCheck.note(queue));
    this.batches = new SharedBatches(this.sender);
  }

  async enqueue(
    queue: QueueRef,
    payload: unknown,
    options?: { manager?: unknown },
    ...extra: []
  ): Promise<Enqueued> {
    refuseExtra(extra, 'enqueue', 'a queue, a payload and options');
    const draft = this.drafter.one(queue, payload, options);
    const transaction = this.deps.transactionOf(options?.manager);
    if (draft.schema) await checkSchemas([draft]);
    if (!transaction && !this.wrapper) return this.batches.add(draft);

    const [enqueued] = await this.wrapped([draft], async () =>
      transaction ? this.sender.send([draft], { transaction }) : [await this.batches.add(draft)],
    );
    return enqueued as Enqueued;
  }

  async enqueueMany(
    queue: QueueRef,
    jobs: unknown,
    options?: object,
    ...extra: []
  ): Promise<Enqueued[]> {
    refuseExtra(extra, 'enqueueMany', 'a queue, jobs and options');
    const drafts = this.drafter.many(queue, jobs);
    const transaction = this.deps.transactionOf(
      parseOptions(options, CALL_RULES, 'enqueueMany').manager,
    );
    if (drafts.length === 0) return [];
    if (drafts[0]?.schema)
      await checkSchemas(drafts, (index) => `enqueueMany, job at index ${index}`);
    return this.wrapped(drafts, () => this.sender.send(drafts, { transaction }));
  }

  async enqueueFlow(
    flow: unknown,
    options?: object,
    ...extra: []
  ): Promise<Record<string, string>> {
    refuseExtra(extra, 'enqueueFlow', 'a flow and options');
    const { drafts, names } = draftFlow(flow, this.drafter);
    const transaction = this.deps.transactionOf(
      parseOptions(options, CALL_RULES, 'enqueueFlow').manager,
    );
    await checkSchemas(drafts, (index) => `enqueueFlow, job "${names[index]}"`);
    const goesAlone = transaction || drafts.length > LARGEST_SHARED_FLOW;
    const enqueued = await this.wrapped(drafts, () =>
      goesAlone ? this.sender.send(drafts, { transaction }) : this.batches.addFlow(drafts),
    );
    return Object.fromEntries(names.map((name, index) => [name, (enqueued[index] as Enqueued).id]));
  }

  /** Resolves when no shared batch is waiting or under way. */
  idle(): Promise<void> {
    return this.batches.idle();
  }

  private wrapped(drafts: Draft[], send: () => Promise<Enqueued[]>): Promise<Enqueued[]> {
    return this.wrapper ? this.wrapper(drafts, send) : send();
  }
}
