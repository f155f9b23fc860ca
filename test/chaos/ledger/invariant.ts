import type { History } from './history.js';

/** Judges one case. `subject` is shown if it does not hold. */
export type Expect = (holds: unknown, subject: unknown) => void;

/** Checks by the sentences that they prove. */
export type Invariants = Record<string, (history: History, expect: Expect) => void>;

export interface Finding {
  cases: number;
  violations: number;
  examples: unknown[];
}

const MOST_EXAMPLES = 3;

export function judge(history: History, invariants: Invariants): Record<string, Finding> {
  return Object.fromEntries(
    Object.entries(invariants).map(([name, check]) => {
      const finding: Finding = { cases: 0, violations: 0, examples: [] };
      check(history, (holds, subject) => {
        finding.cases++;
        if (!holds && ++finding.violations <= MOST_EXAMPLES) finding.examples.push(subject);
      });
      return [name, finding];
    }),
  );
}
