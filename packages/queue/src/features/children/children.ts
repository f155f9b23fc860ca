import {
  callback,
  flag,
  invalidOption,
  messageOf,
  parseJson,
  parseOptions,
  PgQueueError,
  record,
  unchecked,
} from '@pg-queue/common';
import { draftAll } from '../../enqueue/call-size.js';
import type { Enqueuer } from '../../enqueue/enqueuer.js';
import { type Draft, withLabel } from '../../enqueue/job-drafter.js';
import { type JobOptions, wholeJobRules } from '../../model/enqueue-options.js';
import { PermanentError } from '../../model/permanent-error.js';
import type { InputOf, QueueRef, ResultOf } from '../../model/queue-definition.js';
import { notOwned } from '../../run/ownership/attempt.js';
import { assertDecoded } from '../../run/worker/assert-decoded.js';
import { NOT_OWNED } from '../../run/worker/calls.js';
import { sqlStateOf } from '../../store/pool/database-errors.js';
import type { Entry } from '../steps/entry.js';
import type { DeployOptions, Offer, WaitRequest } from '../steps/journal-calls.js';
import { DEPLOY_RULES, LazyContext, type StepContext } from '../steps/steps.js';
import type { Workflow } from '../steps/workflow.js';
import {
  type ChildOptions,
  enqueueChildren,
  PAST_LIMIT,
  readChildren,
  stepsWithNews,
  type StoredOutcome,
} from './calls.js';

/** One job of `job.children`. It cannot be deduplicated, since its parent waits for this very one. */
export interface ChildJob<Queue extends QueueRef = QueueRef> extends Omit<
  JobOptions,
  'unique' | 'debounce' | 'throttle'
> {
  queue: Queue;
  payload: InputOf<Queue>;
}

/** How a child ended. A completed one has an `error` only if its result could not be stored. */
export type ChildOutcome<Result = unknown> =
  | { id: string; state: 'completed'; result: Result; error?: string }
  | { id: string; state: 'dead' | 'cancelled'; error: string };

/** The outcomes of children on these queues, in the same order. */
export type ChildOutcomes<Queues extends readonly QueueRef[]> = {
  -readonly [Index in keyof Queues]: ChildOutcome<ResultOf<Queues[Index]>>;
};

/** The options of `job.children`. */
export interface ChildrenOptions<Outcomes = ChildOutcome[]> extends DeployOptions {
  /** Answers at the first child that dies or is cancelled, and cancels the rest. */
  failFast?: boolean;
  /** Undoes what the children did if the job dies or is cancelled, once all of them have ended. */
  compensate?: (outcomes: Outcomes, step: StepContext) => unknown;
}

const OPTION_RULES = {
  ...DEPLOY_RULES,
  failFast: flag,
  compensate: callback<NonNullable<ChildrenOptions['compensate']>>(),
};

const MOST_CHILDREN = 100_000;
const MOST_RESULT_BYTES = 256 * 2 ** 20;

const RULES = {
  ...wholeJobRules('for a child, whose parent waits for this very job'),
  queue: unchecked,
};

/** For each run, the looks that its journal has just asked for together. */
const rounds = new WeakMap<Workflow, { looks: number; news: Promise<Set<string> | undefined> }>();

/** One call of `job.children`. */
export class Children {
  /** What `look` has found, so that it need not be read again. */
  private found?: ChildOutcome[];
  private hasLooked = false;

  constructor(
    private readonly workflow: Workflow,
    private readonly enqueuer: Enqueuer,
    /** Its entry's name, once that is known. */
    private step: string,
    private readonly context = workflow.context,
  ) {}

  request(jobs: unknown, options?: object): WaitRequest {
    if (!Array.isArray(jobs)) throw invalidOption('The jobs of job.children', 'a list', jobs);
    const { failFast, compensate, ...rest } = parseOptions(options, OPTION_RULES, 'job.children');
    if (compensate) this.workflow.assertMayCompensate();
    return this.workflow.wait({
      ...rest,
      kind: 'children',
      name: this.step,
      begin: async ({ name }) => {
        this.step = name;
        if (jobs.length === 0) return { waitMs: 0 };
        await this.enqueue(jobs, { fails_fast: failFast, has_undo: !!compensate });
        return {};
      },
      look: ({ name }) => this.look(name),
      resultOf: (entry) => this.found ?? this.replay(entry),
      undo:
        compensate &&
        (async (entry, mark) => {
          const { outcomes } = await this.read(entry.name, { latest: true });
          const { number } = this.context.attempt;
          await compensate(outcomes, new LazyContext(this.workflow, entry, number));
          await mark();
        }),
    });
  }

  /**
   * A child that has completed stays so, but any other may be retried by hand. So the entry keeps the
   * outcomes of those.
   */
  private async look(step: string): Promise<Offer | undefined> {
    if (this.hasLooked && !(await this.mayHaveAnswer(step))) return undefined;
    this.hasLooked = true;
    const { outcomes, endedAt } = await this.read(step, { onlyIfEnded: true });
    if (endedAt === null) return undefined;
    this.found = outcomes;
    const failed = outcomes.filter(({ state }) => state !== 'completed');
    return failed.length > 0
      ? { at: endedAt, result: JSON.stringify(failed), isProvisional: true }
      : { at: endedAt };
  }

  /** Many steps that wait side by side share one question, so that a child's end does not cost a read for each. */
  private async mayHaveAnswer(step: string): Promise<boolean> {
    const { workflow, context } = this;
    const ask = async (): Promise<Set<string> | undefined> => {
      rounds.delete(workflow);
      if (round.looks === 1) return undefined;
      return new Set(
        await context.services.database.call(stepsWithNews, { id: context.attempt.id }),
      );
    };
    const round = rounds.get(workflow) ?? { looks: 0, news: Promise.resolve().then(ask) };
    rounds.set(workflow, round);
    round.looks++;
    return (await round.news)?.has(step) ?? true;
  }

  private async replay({ name, result }: Entry): Promise<ChildOutcome[]> {
    const failed = JSON.parse(result ?? '[]') as ChildOutcome[];
    const { outcomes } = await this.read(name);
    const byId = new Map([...outcomes, ...failed].map((outcome) => [outcome.id, outcome]));
    return [...byId.values()].sort((a, b) => Number(BigInt(a.id) - BigInt(b.id)));
  }

  private async enqueue(jobs: unknown[], ofStep: Partial<ChildOptions>): Promise<void> {
    const { attempt } = this.context;
    const call = `job.children "${this.step}"`;
    if (jobs.length > MOST_CHILDREN) {
      throw new PermanentError(
        `${call} has ${jobs.length} jobs, past the limit of ${MOST_CHILDREN} children in a step.`,
      );
    }
    const labelOf = (index: number): string => `${call}, job at index ${index}`;
    const parent: ChildOptions = { parent_id: attempt.id, parent_step: this.step };
    const proof = {
      ...parent,
      ...ofStep,
      process: attempt.claim.term.processId,
      ticket: attempt.claim.ticket,
      relied_on: attempt.reliedOn && { [attempt.id]: attempt.reliedOn },
    };
    const drafts = draftAll('job.children', jobs, (job, index) => {
      try {
        return {
          ...this.draftOf(record(job, 'The job')),
          featureOptions: index === 0 ? proof : parent,
        };
      } catch (error) {
        throw withLabel(labelOf(index), error);
      }
    });
    try {
      await this.enqueuer.enqueueTogether(drafts, enqueueChildren, { labelOf, goesAlone: true });
    } catch (error) {
      const state = sqlStateOf(error);
      if (state === NOT_OWNED) throw notOwned(attempt);
      throw state === PAST_LIMIT
        ? new PermanentError(`${call} was refused. ${messageOf(error)}`)
        : error;
    }
  }

  private draftOf(given: Record<string, unknown>): Draft {
    const { group, meta, orderingKey, queue } = this.context.job;
    const job: typeof given = { ...given, group: given.group ?? group };
    if (Object.keys(meta).length > 0) job.meta = { ...meta, ...record(job.meta ?? {}, 'job.meta') };
    const draft = this.enqueuer.drafter.one(job.queue as QueueRef, job.payload, job, RULES, 'job');
    const isBeside = draft.queue === queue && job.group === group;
    if (!isBeside || orderingKey === undefined || job.orderingKey !== orderingKey) return draft;
    const message = "It has its parent's orderingKey, so each would wait for the other.";
    throw new PgQueueError('INVALID_OPTION', message);
  }

  private async read(
    step: string,
    { onlyIfEnded = false, latest = false } = {},
  ): Promise<{ outcomes: ChildOutcome[]; endedAt: number | null }> {
    const { attempt, services } = this.context;
    const value: ChildOutcome[] = [];
    for (let bytes = 0; bytes <= MOST_RESULT_BYTES;) {
      const after = value.at(-1)?.id ?? 0;
      const page = await services.database.call(readChildren, {
        id: attempt.shownId,
        step,
        after,
        onlyIfEnded,
        latest,
      });
      for (const stored of page.outcomes) {
        const [id, , json, error] = stored;
        assertDecoded(attempt, json ?? error, `The outcome of the child ${id}`);
        bytes += json?.length ?? 0;
        value.push(outcomeOf(stored));
      }
      if (page.isAll) return { outcomes: value, endedAt: page.endedAt };
    }
    throw new PermanentError(
      `The results of job.children "${step}" are past the limit of ${MOST_RESULT_BYTES} bytes. Store the data elsewhere and return its keys.`,
    );
  }
}

function outcomeOf([id, state, json, error]: StoredOutcome): ChildOutcome {
  if (state !== 'completed') return { id, state, error: error ?? `Job ${id} was cancelled.` };
  const result = json === null ? undefined : parseJson(json);
  return error === null ? { id, state, result } : { id, state, result, error };
}
