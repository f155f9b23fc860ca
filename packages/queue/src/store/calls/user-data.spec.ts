import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { USER_DATA } from './user-data.js';

/** JSON that holds only names, keys, settings and the engine's own state. */
const READABLE = [
  'byKind jsonb',
  'change jsonb',
  'changes jsonb',
  'cursor jsonb',
  'cursors jsonb',
  'details jsonb',
  'kinds jsonb',
  'options jsonb',
  'plans jsonb',
  'queues json',
  'queues jsonb',
  'receives jsonb',
  'reliedOn jsonb',
  'stamps jsonb',
  'subscriptions jsonb',
  'tallies json',
  'unreadable jsonb',
  'wakes jsonb',
];

test("each JSON parameter that TypeScript passes is encoded, or known to hold no users' data", async () => {
  const source = join(process.cwd(), 'packages/queue/src');
  const files = readdirSync(source, { recursive: true, encoding: 'utf8' }).filter((path) =>
    path.endsWith('calls.ts'),
  );
  const modules = [];
  for (const path of files) modules.push(await import(join(source, path)));
  const parameters = modules
    .flatMap((module) => Object.values<any>(module))
    .flatMap((called) => called.parameters ?? [])
    .map(([name, type]) => `${name} ${type.replace('?', '')}`);
  const mayHoldData = /json|^(payload|result|error|message|line|log|progress)s? text/;
  const unencoded = parameters.filter((one) => mayHoldData.test(one) && !USER_DATA[one]);
  expect(parameters).toContain('payloads json');
  expect(unencoded.filter((one) => !READABLE.includes(one))).toEqual([]);
});
