import { times } from '../../../support/times.js';

/** What a workflow can do, in any library. Each side implements it once. */
export interface WorkflowContext {
  step<T>(name: string, work: () => Promise<T>): Promise<T>;
  /** The same, with a way to undo it should the workflow fail. */
  undoableStep<T>(name: string, work: () => Promise<T>, undo: () => Promise<unknown>): Promise<T>;
  sleep(name: string, ms: number): Promise<unknown>;
  /** The payload of the next message with this name. */
  receive(name: string): Promise<unknown>;
  /** Runs the same workflow as children, for each `n` below `count`, and gives their results. */
  children(count: number): Promise<unknown[]>;
}

export type Workflow = (context: WorkflowContext, n: number) => Promise<unknown>;

export const STEPS = 5;
const STEP_NAMES = times(STEPS, (index) => `step-${index}`);

/** The workflows that rows run. Every side runs this same code. */
export const WORKFLOWS = {
  async steps(context, n) {
    for (const name of STEP_NAMES) await context.step(name, () => Promise.resolve({ n }));
  },
  async compensated(context, n) {
    for (const name of STEP_NAMES)
      await context.undoableStep(
        name,
        () => Promise.resolve({ n }),
        () => Promise.resolve(),
      );
  },
} satisfies Record<string, Workflow>;

export type WorkflowName = keyof typeof WORKFLOWS;

/** One library, ready to run one workflow. */
export interface WorkflowSide {
  /** Starts the workflow for `n`. A library without a queue in between resolves at its end. */
  start(n: number): Promise<unknown>;
  /** Starts it without waiting for its end, and gives its id. */
  begin(n: number): Promise<string>;
  send(id: string, name: string, payload: unknown): Promise<unknown>;
}
