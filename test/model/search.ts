import fc from 'fast-check';
import { Fault } from './driver.js';
import { type Operation, Sequences } from './operations.js';
import type { Rig } from './rig.js';
import { Trial, type TrialOptions } from './trial.js';

export interface Failure {
  kind: string;
  isInDrain: boolean;
  operations: Operation[];
  /** What happened, what was wrong, and the operations as JSON to replay. */
  report: string;
}

export interface Tally {
  sequences: number;
  operations: number;
}

/** Runs one sequence. */
export async function replay(
  rig: Rig,
  operations: Operation[],
  { tally, ...options }: { tally?: Tally } & TrialOptions = {},
): Promise<Failure | undefined> {
  const trial = new Trial(rig, options);
  try {
    await trial.run(operations);
  } catch (error) {
    const kind = error instanceof Fault ? error.kind : String(error);
    const problem = error instanceof Fault ? error.message : (error as Error).stack;
    const report = [
      ...trial.story,
      ...rig.logs.filter((line) => !/Again|Never|more attempts|lost its lease/.test(line)),
      problem,
      `Replay: '${JSON.stringify(trial.done)}'`,
    ].join('\n');
    return { kind, isInDrain: trial.isInDrain, operations: trial.done, report };
  } finally {
    if (tally) tally.sequences++;
    if (tally) tally.operations += trial.steps;
  }
}

/** The shortest part of a failure's sequence that fails in the same way. */
export async function shrink(rig: Rig, failure: Failure, seconds = 120): Promise<Failure> {
  let smallest = failure;
  const endAt = performance.now() + seconds * 1000;
  const property = fc.asyncProperty(new Sequences(), async (operations) => {
    if (operations === failure.operations) return false;
    const found =
      performance.now() < endAt
        ? await replay(rig, operations, { sought: failure, isHasty: true })
        : undefined;
    if (found?.kind !== failure.kind) return true;
    operations.splice(0, Infinity, ...found.operations);
    smallest = found;
    return false;
  });
  await fc.check(property, { examples: [[failure.operations]], numRuns: 1 });
  return (await replay(rig, smallest.operations)) ?? failure;
}

/** The sequence that a seed stands for. */
export function sequenceOf(seed: number): Operation[] {
  return fc.sample(new Sequences(), { seed, numRuns: 1 })[0]!;
}
