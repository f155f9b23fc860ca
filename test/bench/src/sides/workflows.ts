import { times } from '../../../support/times.js';

/** What a workflow can do, in any library. Each side implements it once. */
export interface WorkflowContext {
  step<T>(name: string, work: () => Promise<T>): Promise<T>;
}

export type Workflow = (context: WorkflowContext, n: number) => Promise<unknown>;

export const STEPS = 5;
const STEP_NAMES = times(STEPS, (index) => `step-${index}`);

/** The workflows that rows run. Every side runs this same code. */
export const WORKFLOWS = {
  async steps(context, n) {
    for (const name of STEP_NAMES) await context.step(name, () => Promise.resolve({ n }));
  },
} satisfies Record<string, Workflow>;

export type WorkflowName = keyof typeof WORKFLOWS;

/** One library, ready to run one workflow. */
export interface WorkflowSide {
  /** Starts the workflow for `n`. A library without a queue in between resolves at its end. */
  start(n: number): Promise<unknown>;
}
