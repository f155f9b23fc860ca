import { runChaos, verify } from './run.js';

/** Makes a completion count whoever sends it, in this test's database only. */
async function dropOwnershipCheck(db) {
  await db.query(`
    alter function pgqueue.record_outcomes rename to checked_outcomes;
    create function pgqueue.record_outcomes(
      p_process integer, p_tickets bigint[], p_completed bigint[], p_results jsonb, p_returns jsonb,
      p_closed bigint[], p_marked bigint[] default null, p_counts integer[] default null,
      p_relied_on jsonb default null
    ) returns integer language sql as $$
      select pgqueue.end_jobs(p_completed, 'completed', p_results => p_results)
        + pgqueue.checked_outcomes(p_process, p_tickets, '{}', null, p_returns, p_closed, p_marked, p_counts, p_relied_on)
    $$`);
}

test('the ledger catches a queue that accepts the outcome of a stale owner', async () => {
  const { lossless } = await runChaos({
    seed: 1,
    jobs: 1,
    producers: 1,
    workers: 2,
    queues: ['slow'],
    faults: ['long silence', 'long silence'],
    prepare: dropOwnershipCheck,
  });
  const findings = verify(lossless);
  expect(findings["no stale owner's outcome is accepted"].violations).toBeGreaterThan(0);
  expect(findings['no committed job is lost'].violations).toBe(0);
}, 200_000);
