import {
  type CallerTransaction,
  type Logger,
  parseOptions,
  refuseExtra,
  unchecked,
} from '@pg-queue/common';
import type { BeforeEnqueue } from '../model/hooks.js';
import type { EngineHost } from '../model/host.js';
import { type JobRef, parseJobRef } from '../model/job-ref.js';
import type { QueueRef } from '../model/queue-definition.js';
import type { QueueDatabase } from '../store/calls/queue-database.js';
import type { WakeUps } from '../store/signals/wake-ups.js';
import { beforeEnqueueWrapper, groupFromHook } from './before-enqueue.js';
import type { EnqueueFunction } from './calls.js';
import { checkSchemas, type Draft, JobDrafter } from './job-drafter.js';
import { type DraftSender, type Enqueued, type FannedOut, JobSender } from './job-sender.js';
import { QueueNameCheck } from './queue-name-check.js';
import { SharedBatches } from './shared-batches.js';

interface EnqueuerDependencies {
  database: QueueDatabase;
  wakeUps: WakeUps;
  logger: Logger;
  transactionOf: EngineHost['transactionOf'];
  settings: { maxPayloadBytes: number; beforeEnqueue?: BeforeEnqueue };
}

/** Wraps the sending of each call's checked drafts, and may change their options. */
export type EnqueueWrapper = <Result extends Enqueued | FannedOut>(
  drafts: Draft[],
  send: () => Promise<Result[]>,
  arePublished: boolean,
) => Promise<Result[]>;

/** Sends one call's drafts, all or none. */
export type SendDrafts<Result> = (
  drafts: Draft[],
  transaction: CallerTransaction | undefined,
) => Promise<Result[]>;

const CALL_RULES = { manager: unchecked };
/** In jobs. A larger call gains nothing from sharing a statement, and would keep others waiting. */
const LARGEST_SHARED_CALL = 100;

/** Checks jobs, and sends them in the caller's transaction, an ambient one, or none. */
export class Enqueuer {
  /** Around every call, outermost first. The `beforeEnqueue` option is the first. */
  readonly wrappers: EnqueueWrapper[] = [];
  readonly nameCheck: QueueNameCheck;
  readonly drafter: JobDrafter;
  private readonly sender: JobSender;
  private readonly batches: SharedBatches;
  private readonly featureBatches: SharedBatches<FannedOut>[] = [];

  constructor(private readonly deps: EnqueuerDependencies) {
    this.drafter = new JobDrafter(deps.settings.maxPayloadBytes, deps.database.charset);
    this.nameCheck = new QueueNameCheck(deps.database, deps.logger);
    this.sender = new JobSender(deps.database, deps.wakeUps, (queue) => this.nameCheck.note(queue));
    this.batches = new SharedBatches(this.sender);
    const { beforeEnqueue } = deps.settings;
    if (beforeEnqueue) this.wrappers.push(beforeEnqueueWrapper(beforeEnqueue, this.drafter));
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
    if (!transaction && this.wrappers.length === 0) return this.batches.add(draft);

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
    const transaction = this.transactionFor(options, 'enqueueMany');
    if (drafts.length === 0) return [];
    if (drafts[0]?.schema)
      await checkSchemas(drafts, (index) => `enqueueMany, job at index ${index}`);
    return this.wrapped(drafts, () => this.sender.send(drafts, { transaction }));
  }

  /** Enqueues a feature's drafts, all or none, through its own function. `labelOf` names one in errors. */
  async enqueueTogether(
    drafts: Draft[],
    through: EnqueueFunction,
    {
      transaction,
      labelOf,
      goesAlone = transaction !== undefined || drafts.length > LARGEST_SHARED_CALL,
    }: { transaction?: CallerTransaction; labelOf: (index: number) => string; goesAlone?: boolean },
  ): Promise<Enqueued[]> {
    await checkSchemas(drafts, labelOf);
    return this.wrapped(drafts, () =>
      goesAlone
        ? this.sender.send(drafts, { transaction, through })
        : this.batches.addTogether(drafts, through),
    );
  }

  /** For events, which their feature sends itself. They are wrapped as jobs are, and single ones share statements. */
  sendingWith(sender: DraftSender<FannedOut>): SendDrafts<FannedOut> {
    const batches = new SharedBatches(sender);
    this.featureBatches.push(batches);
    return (drafts, transaction) =>
      this.wrapped(
        drafts,
        async () =>
          transaction || drafts.length > 1
            ? sender.send(drafts, { transaction })
            : [await batches.add(drafts[0] as Draft)],
        true,
      );
  }

  /** Gives a key with no group the one that `beforeEnqueue` sets, so it names what this context has enqueued. */
  async withGroup(job: JobRef): Promise<JobRef> {
    const { beforeEnqueue } = this.deps.settings;
    const { queue, key } = parseJobRef(job);
    if (!beforeEnqueue || typeof job === 'string' || job.group !== undefined) return job;
    return { ...job, group: await groupFromHook(beforeEnqueue, queue as string, key as string) };
  }

  /** The transaction that a call joins, from options that hold at most a `manager`. */
  transactionFor(options: object | undefined, call: string): CallerTransaction | undefined {
    return this.deps.transactionOf(parseOptions(options, CALL_RULES, call).manager);
  }

  /** Resolves when no shared batch is waiting or under way. */
  async idle(): Promise<void> {
    await Promise.all([this.batches, ...this.featureBatches].map((batches) => batches.idle()));
  }

  /** Calls `send` inside the wrappers, which may change the drafts' options first. */
  wrapped<Result extends Enqueued | FannedOut>(
    drafts: Draft[],
    send: () => Promise<Result[]>,
    arePublished = false,
  ): Promise<Result[]> {
    return this.wrappers.reduceRight(
      (inner, wrapper) => () => wrapper(drafts, inner, arePublished),
      send,
    )();
  }
}
