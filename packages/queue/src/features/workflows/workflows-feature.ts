import type { Duration } from '@pg-queue/common';
import { type BackoffFunction, defaultBackoff } from '../../model/backoff.js';
import type { Handler } from '../../model/handler.js';
import type { QueueRef } from '../../model/queue-definition.js';
import type { Core, Feature } from '../../run/feature.js';
import type { Attempt } from '../../run/ownership/attempt.js';
import { type JobContext, RunningJob } from '../../run/worker/running-job.js';
import { type ChildJob, type ChildOutcomes, Children } from '../children/children.js';
import { Compensator } from '../compensation/compensator.js';
import type { Message, MessageRef } from '../messages/message-definition.js';
import { MessageReceiver, type ReceiveOptions } from '../messages/message-receiver.js';
import { MessageSender } from '../messages/message-sender.js';
import type { StepOptions } from '../steps/step-options.js';
import type { StepServices } from '../steps/step-runner.js';
import { StepSaver } from '../steps/step-saver.js';
import { Steps } from '../steps/steps.js';
import { StepLoader } from '../steps/stored-steps.js';

/** The methods that make a job a workflow. */
export interface WorkflowMethods<Manager> {
  /**
   * Runs `work` in a transaction that also stores its result, so its writes commit exactly once.
   * A retry gets the stored result instead.
   */
  step<T>(
    name: string,
    work: (manager: Manager) => T | Promise<T>,
    options: StepOptions<T, [manager: Manager]> & { transaction: true },
  ): Promise<T>;
  /** With a `timeout`, `work` gets a signal that aborts then, or when `job.signal` does. */
  step<T>(
    name: string,
    work: (signal: AbortSignal) => T | Promise<T>,
    options: StepOptions<T> & { transaction?: false; timeout: Duration },
  ): Promise<T>;
  /** Runs `work` at least once and stores its JSON result. A retry gets that instead. */
  step<T>(
    name: string,
    work: () => T | Promise<T>,
    options?: StepOptions<T> & { transaction?: false },
  ): Promise<T>;
  /**
   * Ends this run, in which the promise never settles. After `duration` the handler starts again, and
   * the call resolves at once. It holds no slot and uses no attempt. Put the work before it in steps.
   */
  sleep(name: string, duration: Duration): Promise<void>;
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
  ): Promise<ChildOutcomes<Queues>>;
}

/** Durable steps, with their waits and compensations. */
export class WorkflowsFeature implements Feature {
  readonly messages: MessageSender;
  private readonly receiver: MessageReceiver;
  private readonly shared: StepServices;
  private readonly byAttempt = new WeakMap<Attempt, Steps>();
  private readonly backoffs = new Map<string, BackoffFunction>();

  readonly jobMethods = {
    step: (job: JobContext, ...args: Parameters<Steps['run']>) => this.stepsOf(job).run(...args),
    sleep: (job: JobContext, name: string, wait: Duration) => this.stepsOf(job).sleep(name, wait),
    receive: (job: JobContext, step: MessageRef, options?: object) =>
      this.receiver.receive(job.attempt, this.stepsOf(job), step, options),
    children: (job: JobContext, step: string, jobs: unknown) =>
      new Children(job, this.core.enqueuer, step).run(this.stepsOf(job), jobs),
  };

  constructor(private readonly core: Core) {
    const { database, enqueuer, logger, settings } = core;
    this.messages = new MessageSender(database, settings.maxPayloadBytes, (manager) =>
      enqueuer.transactionFor({ manager }, 'sendTo'),
    );
    this.receiver = new MessageReceiver(database);
    this.shared = {
      logger,
      saver: new StepSaver(database),
      loader: new StepLoader(database),
      backoffOf: (queue) => this.backoffs.get(queue) ?? defaultBackoff,
    };
  }

  /** A job that stands for another's compensations runs those, instead of its handler. */
  adapt(handler: Handler): Handler {
    this.backoffs.set(handler.queue, handler.options.backoff);
    if (handler.options.batch) return handler;
    const handle: Handler['handle'] = (job) => {
      if (!(job as RunningJob).isCompensating) return handler.handle(job);
      const context = RunningJob.contextOf(job as RunningJob);
      const compensator = new Compensator(context);
      this.stepsOf(context).replay = compensator;
      return compensator.run(() => handler.handle(job));
    };
    return { ...handler, handle };
  }

  private stepsOf(job: JobContext): Steps {
    let steps = this.byAttempt.get(job.attempt);
    if (!steps) this.byAttempt.set(job.attempt, (steps = new Steps(job, this.shared)));
    return steps;
  }
}
