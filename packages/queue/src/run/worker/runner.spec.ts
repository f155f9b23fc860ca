import { setImmediate as nextTurn } from 'node:timers/promises';
import { Claim } from '../ownership/claim.js';
import { Attempt } from '../ownership/attempt.js';
import { Runner } from './runner.js';
import { RunningJob } from './running-job.js';

const term = { nextTicket: () => 1, openClaims: new Set(), isSafeAt: () => true };
let context;

/** A claim of jobs on their first attempt, whose payloads are their ids. */
function claimOf(ids, maxAttempts) {
  const handler = { ...context, options: { maxAttempts, timeout: false } };
  const claim = Object.assign(new Claim(term, 'q'), { startBy: performance.now() + 60_000 });
  claim.attempts = ids.map((id) => new Attempt(claim, [id, 1, 0, 0, id], handler));
  return claim;
}

function runnerWith(handle) {
  const [started, released] = [[], []];
  const runner = new Runner();
  context = {
    slots: runner,
    Job: RunningJob,
    invoke: ([job]) => started.push(job.payload) && handle(),
    judge: { decide: (attempt) => ({ attempt, kind: 'completed' }) },
    record: ({ attempt, kind }) => kind === 'released' && released.push(attempt.id),
  };
  return { runner, started, released };
}

test('a last attempt whose slot was taken during its claim goes back at once', async () => {
  let finish;
  const { runner, started, released } = runnerWith(() => new Promise((end) => (finish = end)));
  runner.accept(claimOf(['earlier'], 20));
  runner.accept(claimOf(['last'], 1));
  expect({ started, released }).toEqual({ started: ['earlier'], released: ['last'] });
  finish();
  await runner.stop();
});

test('after a yield, buffered jobs wait for the event loop and then all run in order', async () => {
  const { runner, started } = runnerWith(() => undefined);
  runner.accept(claimOf(['a', 'b', 'c'], 20));
  const beforeItResumes = nextTurn().then(() => [...started]);
  runner.yieldOnce();
  expect(await beforeItResumes).toEqual(['a']);
  await nextTurn();
  expect(started).toEqual(['a', 'b', 'c']);
  await runner.stop();
});
