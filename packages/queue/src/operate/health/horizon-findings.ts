import ms from 'ms';
import pg from 'pg';
import type { Finding, HorizonHolder } from './database-report.js';
import { levelOf, type ThresholdValues } from './thresholds.js';

type Words = (holder: HorizonHolder) => { who: string; advice: string };

const session = ({ pid, name }: HorizonHolder): string =>
  `pid ${pid}${name ? `, ${JSON.stringify(name)}` : ''}`;

const slot: Words = ({ name, state }) => ({
  who: `The ${state ? 'inactive ' : ''}replication slot ${JSON.stringify(name)}`,
  advice:
    'Let its standby or consumer catch up, or end the long query there. If it is abandoned, run ' +
    `SELECT pg_drop_replication_slot(${pg.escapeLiteral(name ?? '')}).`,
});

const WORDS: Record<HorizonHolder['kind'], Words> = {
  transaction: (holder) => ({
    who: `A transaction (${session(holder)})`,
    advice: `Let it finish, or end it with SELECT pg_terminate_backend(${holder.pid}).`,
  }),
  idleInTransaction: (holder) => ({
    who: `A session that is idle in a transaction (${session(holder)})`,
    advice:
      `End it with SELECT pg_terminate_backend(${holder.pid}), and set ` +
      'idle_in_transaction_session_timeout so that it does not happen again.',
  }),
  slot,
  logicalSlot: slot,
  preparedTransaction: ({ name }) => ({
    who: `The prepared transaction ${JSON.stringify(name)}`,
    advice:
      'Find out what its coordinator decided, then run COMMIT PREPARED or ' +
      `ROLLBACK PREPARED ${pg.escapeLiteral(name ?? '')}.`,
  }),
  standby: (holder) => ({
    who: `A standby (${session(holder)})`,
    advice: 'End the long query on that standby, or turn its hot_standby_feedback off.',
  }),
};

/** A finding for a holder of the vacuum horizon, if it has held it for too long. */
export function horizonFindings(holder: HorizonHolder, thresholds: ThresholdValues): Finding[] {
  const { kind, heldMs, exact, transactionsBehind } = holder;
  const levels = [
    heldMs === null ? undefined : levelOf(heldMs, thresholds.horizonAge),
    exact ? undefined : levelOf(transactionsBehind, thresholds.horizonTransactions),
  ];
  if (!levels.some(Boolean)) return [];

  const { who, advice } = WORDS[kind](holder);
  const sparesOurTables = kind === 'logicalSlot';
  const what = sparesOurTables ? 'the vacuum of the system catalogs' : 'vacuum';
  const time =
    heldMs === null
      ? 'an unknown time'
      : `${exact ? '' : 'at least '}${ms(heldMs, { long: true })}`;
  return [
    {
      check: 'horizon',
      level: levels.includes('critical') && !sparesOurTables ? 'critical' : 'warning',
      message: `${who} has held back ${what} for ${time}, or ${transactionsBehind} transactions.`,
      advice,
    },
  ];
}
