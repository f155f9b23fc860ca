import { selectSpecs } from '../../scripts/changed/select-specs.js';

const integration = (...names: string[]) => names.map((name) => `test/integration/${name}.spec.ts`);
const UNIT = 'packages/queue/src/run/claim/cursors.spec.ts';
const SPECS = [
  UNIT,
  'test/faults/flows-network.spec.ts',
  ...integration('cli-flows', 'flows', 'flows-random', 'flows-timeouts.slow', 'jobs-handlers'),
];
const read = (spec: string) => (spec.includes('cli-') ? "import './cli-harness.js'" : '');

test.each([
  ['packages/queue/src/features/flows/a.sql', [UNIT, ...integration('flows-random', 'flows')]],
  ['packages/queue/src/run/lease/lease.ts', [UNIT, ...integration('jobs-handlers')]],
  ['packages/cli/src/bin.ts', integration('cli-flows')],
  ['test/integration/cli-harness.ts', integration('cli-flows')],
  ['test/integration/flows.spec.ts', integration('flows')],
  ['test/integration/flows-timeouts.slow.spec.ts', []],
  ['docs/flows.md', []],
])('the quick specs of %s', (file, expected) => {
  expect(selectSpecs([file], SPECS, read)).toEqual(expected);
});
