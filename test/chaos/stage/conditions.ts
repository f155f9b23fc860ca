import type { Invariants } from '../ledger/invariant.js';
import type { FaultName } from './faults.js';

/** One way in which a real database differs from a bare one. */
export interface Condition {
  /** Lines for postgresql.conf. */
  settings?: Record<string, string>;
  /** SQL that runs before the first process boots. The processes log in as the role `app`. */
  beforeBoot?: string;
  /** SQL that runs once the schema is there. */
  afterBoot?: string;
  /** A fault that loses commits. It strikes in a phase of its own. */
  loss?: FaultName;
  /** A fault that is left out, since here it would lose commits at an unknown time. */
  rulesOut?: FaultName;
  invariants?: Invariants;
}

const conditions = {
  'async-commit': {
    settings: { synchronous_commit: 'off' },
    loss: 'crash before flush',
    rulesOut: 'postgres crash',
  },

  'lagging-standby': { loss: 'failover' },

  publication: {
    settings: { wal_level: 'logical' },
    beforeBoot: 'create publication everything for all tables',
    invariants: {
      'no write is refused for want of a replica identity': ({ evidence }, expect) => {
        const refusals = evidence.serverLog.match(/^.*ERROR.*replica identity.*$/gm);
        expect(!refusals, refusals);
      },
    },
  },

  'statement-timeout': {
    beforeBoot: `alter role app set statement_timeout = '2s'`,
    // On any machine, one such job ends well within the timeout, and a batch of them cannot.
    // That is how the roots of large flows behave, without their hundreds of thousands of jobs.
    afterBoot: `
      create function dawdle() returns trigger language plpgsql
        as $$ begin perform pg_sleep(0.06); return old; end $$;
      create trigger dawdle before delete on pgqueue.job
        for each row when (old.queue = 'together') execute function dawdle()`,
  },
} satisfies Record<string, Condition>;

export type ConditionName = keyof typeof conditions;
export const CONDITIONS: Record<ConditionName, Condition> = conditions;
