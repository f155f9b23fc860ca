import { runChaos, verify } from './run.js';
import { LOSSLESS_FAULTS } from './stage/faults.js';

let evidence;
beforeAll(async () => {
  evidence = (await runChaos({ seed: 1, jobs: 15_000 })).lossless;
}, 300_000);

test('every invariant holds through every kind of fault', () => {
  const findings = Object.entries(verify(evidence));
  expect(findings.filter(([, { violations }]) => violations > 0)).toEqual([]);
  expect(findings.filter(([, { cases }]) => cases === 0)).toEqual([]);
  const kinds = evidence.entries.filter(({ type }) => type === 'fault').map(({ kind }) => kind);
  expect(kinds).toEqual(expect.arrayContaining(LOSSLESS_FAULTS));
});

const entries = (change) => (given) => ({ ...given, entries: given.entries.flatMap(change) });
const jobs = (queue, change) => (given) => ({
  ...given,
  jobs: given.jobs.flatMap((job) => (job.queue === queue ? change(job) : job)),
});
const starts = (queue, change) =>
  entries((entry) => (entry.type === 'start' && entry.queue === queue ? change(entry) : entry));
const calls = (change) => entries((entry) => (entry.type === 'call' ? change(entry) : entry));
const early = (queue) => starts(queue, (start) => ({ ...start, at: 0 }));
const twice = (queue) => starts(queue, (start) => [start, { ...start, run: `${start.run}'` }]);
const doubledReceipts = (given) => ({ ...given, receipts: [...given.receipts, ...given.receipts] });

test.each([
  ['no committed job is lost', jobs('batch', () => [])],
  ['pgqueue.check()', (given) => ({ ...given, checks: [[{ invariant: 'line_has_head' }]] })],
  ['no rolled-back job runs', entries((e) => (e.outcome ? { ...e, outcome: 'absent' } : e))],
  ['each call makes its jobs once', jobs('batch', (job) => [job, { ...job, id: `${job.id}'` }])],
  ['no job is stuck', jobs('batch', (job) => ({ ...job, state: 'running' }))],
  ['no job dies without cause', jobs('batch', (job) => ({ ...job, state: 'dead' }))],
  ['every second start is explained', entries((entry) => (entry.type === 'fault' ? [] : entry))],
  ["no stale owner's outcome", twice('plain')],
  ["no job gets another job's", starts('batch', (start) => ({ ...start, call: 'other' }))],
  ['no write is refused', (given) => ({ ...given, serverLog: 'ERROR: no replica identity' })],
  ['only an error uses up an attempt', jobs('snooze', (job) => ({ ...job, attempt: 9 }))],
  ['maxAttempts 1', twice('once')],
  ['each subscriber gets', jobs('topic-pattern', () => [])],
  [
    'all readers of a stored',
    entries((e) => (e.topic === 'stored' ? { ...e, value: { ...e.value, after: '' } } : e)),
  ],
  ['a stored channel has', entries((e) => (e.topic === 'stored' ? [] : e))],
  [
    'no two holders of a lock',
    entries((e) => (e.topic === 'lock' ? { ...e, value: { ...e.value, token: 1 } } : e)),
  ],
  ['a lock passes on', entries((e) => (e.topic === 'unlock' || e.type === 'fault' ? [] : e))],
  ['a snoozed job', early('snooze')],
  ['a batch keeps', starts('batch', (start) => ({ ...start, batch: 'one' }))],
  ['each tick', jobs('tick', (job) => [job, { ...job, id: `${job.id}'` }])],
  ['a unique key', calls((call) => ({ ...call, key: 'one' }))],
  ['a debounced call', early('debounce')],
  ['a throttle', jobs('throttle', () => [])],
  ['an ordering key', calls((call) => ({ ...call, key: 'one' }))],
  ['no more jobs run at once', twice('concurrency')],
  ['no window has more starts', twice('rate')],
  ['no job starts during its pause', early('pause')],
  ['a cancel stands', jobs('cancel', (job) => ({ ...job, state: 'completed' }))],
  ['each death has one', (given) => ({ ...given, deathReports: given.deathReports.slice(1) })],
  ['completeWith writes', doubledReceipts],
  ['each transactional step', doubledReceipts],
  ['each committed message', doubledReceipts],
  ['no job is parked', jobs('parent', (job) => ({ ...job, state: 'blocked' }))],
  ['children are made once', jobs('sender', (job) => [job, { ...job, id: `${job.id}'` }])],
  ['each finished step of a failed', doubledReceipts],
  ['a replay takes the way', doubledReceipts],
  ['no job starts before its parents', early('flow')],
  ['no flow is left blocked', jobs('flow', (job) => ({ ...job, state: 'blocked' }))],
])('forged evidence breaks "%s"', (name, forge) => {
  expect(Object.values(verify(forge(evidence), name))).toEqual([
    expect.objectContaining({ examples: expect.arrayContaining([expect.anything()]) }),
  ]);
});
