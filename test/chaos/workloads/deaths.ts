import { OnJobDead } from 'nestjs-pg-queue';
import { groupBy } from '../ledger/history.js';
import type { Workload } from './workload.js';

class DeathListener {
  @OnJobDead('doomed')
  hear(): void {}
}

/** Jobs that die of an error, or with their process, since they have one attempt. */
export const doomed: Workload = {
  queue: 'doomed',
  options: { maxAttempts: 1 },
  providers: [DeathListener],
  produce: (producer) =>
    producer.offer({
      queue: 'doomed',
      count: 4,
      plan: (index) => (index % 2 === 0 ? { fails: 'always' } : { workMs: 300 }),
    }),
  invariants: {
    'each death has one @OnJobDead job': (history, expect) => {
      const groups = groupBy(history.evidence.deathReports, ({ of }) => of);
      const reports = new Map(groups.map((group) => [group[0]!.of, group]));
      for (const job of history.jobsOf('doomed')) {
        const states = reports.get(job.id)?.map(({ state }) => state) ?? [];
        expect(states.join() === (job.state === 'dead' ? 'completed' : ''), { job, states });
      }
    },
  },
};
