import { AsyncResource } from 'node:async_hooks';
import { setTimeout as pause } from 'node:timers/promises';
import { applySchema, type Duration, performance } from '@pg-queue/common';
import type { Handler } from '../../model/handler.js';
import type { JobKey } from '../../model/job-ref.js';
import type { InputOf, QueueRef } from '../../model/queue-definition.js';
import type { BackgroundService, Core, Feature } from '../../run/feature.js';
import { payloadSchemaOf } from '../../run/worker/invoker.js';
import { type JobContext, RunningJob } from '../../run/worker/running-job.js';
import {
  type ChildJob,
  type ChildOutcomes,
  Children,
  type ChildrenOptions,
} from '../children/children.js';
import { Compensator } from '../compensation/compensator.js';
import type { Message, MessageInput, MessageRef } from '../messages/message-definition.js';
import { MessageReceiver, type ReceiveOptions } from '../messages/message-receiver.js';
import { MessageSender, type OrEnqueue, unreadLogger } from '../messages/message-sender.js';
import { heldFindings, HeldJobs } from '../steps/held-jobs.js';
import type { CallRequest, DeployOptions } from '../steps/journal-calls.js';
import { JournalTable } from '../steps/journal-table.js';
import { seesLoneRaces } from '../steps/race-aware-promise.js';
import {
  acceptedJobs,
  type Checked,
  SeenPayloads,
  snapshotOf,
  checkedOf,
  withStoredParts,
} from '../steps/seen-payloads.js';
import { type Replayed, sleep, Step, type StepContext, type StepOptions } from '../steps/steps.js';
import { Workflow, type WorkflowServices } from '../steps/workflow.js';
import { type WorkflowDetails, workflowDetails } from './workflow-details.js';

declare module '../../run/feature.js' {
  interface FeatureJob<Manager> extends WorkflowJob<Manager> {}
  interface FeatureQueue<Via> extends Pick<WorkflowsFeature<Via>, 'sendTo'> {}
  interface FeatureDetails extends WorkflowDetails {}
}

/** The options of `sendTo`, beside those that name a transaction. */
export interface MessageOptions<Payload = unknown> {
  /** The job gets only the first message with this key. */
  unique?: string;
  /** For a job that is named by its key: the one to make if there is none, or if it ends without the message. */
  orEnqueue?: OrEnqueue<Payload>;
}

/** What makes a job a workflow. */
interface WorkflowJob<Manager> {
  /** The handler's `version` when the job first started. */
  readonly version: number;
  /**
   * Runs `work` in a transaction that also stores its result, so its writes commit exactly once.
   * A retry gets the stored result instead.
   */
  step<T>(
    name: string,
    work: (manager: Manager, step: StepContext) => T | Promise<T>,
    options: StepOptions<Replayed<T>, [manager: Manager]> & { transaction: true },
  ): Promise<Replayed<T>>;
  /**
   * Runs `work` at least once and stores its result. A replay gets that instead. `compensate` gets no
   * result if the step began and its outcome is unknown.
   */
  step<T>(
    name: string,
    work: (step: StepContext) => T | Promise<T>,
    options?: StepOptions<Replayed<T> | undefined> & { transaction?: false },
  ): Promise<Replayed<T>>;
  /**
   * Waits, with no slot and at no cost in attempts. If that takes more than a moment, this run ends without
   * settling the promise, and the handler starts again later. Put the work before it in steps.
   */
  sleep(name: string, duration: Duration, options?: DeployOptions): Promise<void>;
  /** The oldest unread message with one of `names`, or null at the timeout. It waits as `sleep` does. */
  receive<const Ref extends MessageRef>(
    step: string,
    options: ReceiveOptions<Ref> & { names: readonly Ref[] },
  ): Promise<Message<Ref> | null>;
  /** The oldest unread message with the step's name, or null at the timeout. It waits as `sleep` does. */
  receive<Ref extends MessageRef>(
    step: Ref,
    options?: ReceiveOptions,
  ): Promise<Message<Ref> | null>;
  /** Enqueues the jobs exactly once, and gives their outcomes once all have ended. It waits as `sleep` does. */
  children<const Queues extends readonly QueueRef[]>(
    step: string,
    jobs: { [Index in keyof Queues]: ChildJob<Queues[Index]> },
    options?: ChildrenOptions<ChildOutcomes<Queues>>,
  ): Promise<ChildOutcomes<Queues>>;
}

/** Durable steps, with their waits and compensations. */
export class WorkflowsFeature<Via extends object> implements Feature {
  static readonly queueMethods = ['sendTo'];
  static readonly details = workflowDetails;
  static readonly findings = heldFindings;
  private readonly messages: MessageSender;
  readonly workLoops: BackgroundService[];
  private readonly receiver: MessageReceiver;
  private readonly shared: WorkflowServices;
  /** What their schemas have made of the payloads of jobs that have called no step yet. */
  private readonly checked = new WeakMap<object, () => Checked>();

  readonly jobFields = { version: (job: JobContext) => job.attempt.version };

  readonly jobMethods = {
    step: (job: JobContext, name: string, work: () => unknown, options?: object) =>
      this.call(job, (workflow) => new Step(workflow, name, work, options)),
    sleep: (job: JobContext, name: string, wait: Duration, options?: object) =>
      this.call(job, (workflow) => sleep(workflow, name, wait, options)),
    receive: (job: JobContext, step: MessageRef, options?: object) =>
      this.call(job, (workflow) => this.receiver.receive(workflow, step, options)),
    children: (job: JobContext, step: string, jobs: unknown, options?: object) =>
      this.call(job, (workflow) =>
        new Children(workflow, this.core.enqueuer, step).request(jobs, options),
      ),
  };

  constructor(private readonly core: Core) {
    const { database, enqueuer, logger, settings, signals } = core;
    this.messages = new MessageSender(database, settings.maxPayloadBytes, enqueuer);
    this.receiver = new MessageReceiver(database, settings.maxPayloadBytes);
    const held = new HeldJobs(database, logger, (queue) => core.workers.has(queue));
    const listening = new Map<string, Workflow>();
    this.shared = {
      settings,
      logger,
      held,
      listening,
      scope: new AsyncResource('PgQueueJournal'),
      table: new JournalTable(database),
    };
    if (!seesLoneRaces())
      logger.warn(
        "Stack traces do not name Promise.race here, so a workflow's call that races an async function is not seen to win or lose.",
      );
    this.workLoops = [held.loop];
    signals.on('unread').subscribe(unreadLogger(logger, core.workers));
    signals.answer$.subscribe((ids) => {
      for (const id of ids) listening.get(id)?.journal.nudge();
    });
  }

  /**
   * Stores a message for a job's `receive`. Resolves to false if the job can never run again or is unknown, or if
   * the message repeats a `unique` key.
   */
  async sendTo<Ref extends MessageRef, Queue extends QueueRef = QueueRef>(
    job: string | JobKey<Queue>,
    message: Ref,
    payload: MessageInput<Ref>,
    options?: MessageOptions<InputOf<Queue>> & Via,
    ...extra: []
  ): Promise<boolean> {
    const ref = await this.core.enqueuer.withGroup(job);
    return this.messages.sendTo(ref, message, payload, options, ...extra);
  }

  /**
   * Takes over the check of the payload, which a replay does not repeat. A job that stands for another's
   * compensations runs those, instead of its handler.
   */
  adapt(handler: Handler): Handler {
    if (handler.options.batch) return handler;
    this.shared.held.rouse(handler.queue);

    const run = async (context: JobContext, edition?: number): Promise<unknown> => {
      const job = context.job as RunningJob;
      const { journal } = context.attempt.hasSteps ? this.workflowOf(context) : {};
      const payloads = journal && (await journal.loaded, new SeenPayloads(journal));
      // The lease may have run out meanwhile, and no handler starts until it is renewed or lost.
      while (payloads && isInDoubt(context.attempt)) await pause(20);
      if (payloads) context.attempt.assertActive();
      const seen = payloads?.payloadOf(edition ?? payloads.editionOf(), job.payload);
      if (seen) job.payload = seen.payload;
      if (payloads?.isInUse) acceptedJobs.add(job);
      const schema =
        seen?.checked && !seen.checked.isRaw ? undefined : payloadSchemaOf(handler, job);
      if (!schema) return handler.handle(job);

      const given = job.payload;
      try {
        job.payload = await applySchema(schema, given, `The payload for "${handler.queue}"`);
      } catch (error) {
        // No schema stops an undo, or refuses what an older one has accepted.
        if (!job.isCompensating && !acceptedJobs.has(job)) throw error;
      }
      job.payload = withStoredParts(job.payload, seen?.checked);
      if (seen?.checked || job.isCompensating) return handler.handle(job);
      // Encoding can cost more than a plain job does, so it waits for the first step.
      const output = snapshotOf(job.payload);
      const checked = (): Checked => checkedOf(given, output, this.core.settings.maxPayloadBytes);
      if (payloads) payloads.noteChecked(checked());
      else this.checked.set(job, checked);
      return handler.handle(job);
    };

    const handle: Handler['handle'] = (job) => {
      const context = RunningJob.contextOf(job as RunningJob);
      if (context.attempt.compensatesId)
        return new Compensator(this.workflowOf(context)).run((edition) => run(context, edition));
      const isPlain = !context.attempt.hasSteps && !handler.schema && !handler.topicSchemas;
      return isPlain ? handler.handle(job) : run(context);
    };
    return { ...handler, schema: undefined, topicSchemas: undefined, handle };
  }

  private call(job: JobContext, make: (workflow: Workflow) => CallRequest): Promise<unknown> {
    const workflow = this.workflowOf(job);
    return workflow.call(() => make(workflow));
  }

  private workflowOf(context: JobContext): Workflow {
    const { attempt, job } = context;
    if (attempt.workflow) return attempt.workflow as Workflow;
    const workflow = new Workflow(context, attempt.handler.options, this.shared);
    const checked = this.checked.get(job);
    if (checked) new SeenPayloads(workflow.journal).noteChecked(checked());
    return workflow;
  }
}

/** Whether another process may have taken the job, though this one has not heard so. */
function isInDoubt({ abortReason, claim: { term } }: JobContext['attempt']): boolean {
  return !abortReason && !term.isLost && !term.isSafeAt(performance.now());
}
